//! `home-assistant-status`: what is on, open or out of reach.
//!
//! Only names, states, units and temperatures are read. Other attributes hold camera tokens and coordinates.

use regex_lite::Regex;
use serde_json::Value;

use super::{Output, phrase};
use crate::infra::text;

const IDLE: [&str; 4] = ["off", "standby", "idle", "closed"];
const SWITCHED: [&str; 3] = ["light", "switch", "fan"];
const MAX_CHARS: usize = 100;
/// What is shown of a call that returned the whole house.
const OVERVIEW: [(&str, &str); 8] = [
    ("light", "Lights"),
    ("switch", "Switches"),
    ("fan", "Fans"),
    ("cover", "Covers"),
    ("lock", "Locks"),
    ("alarm_control_panel", "Alarms"),
    ("climate", "Thermostats"),
    ("media_player", "Media"),
];

struct Entity<'a> {
    id: &'a str,
    domain: &'a str,
    name: String,
    state: String,
    attributes: &'a Value,
}

pub fn status(outputs: &[Output], ignored: &[Regex]) -> Result<String, String> {
    let mut lines = Vec::new();
    for output in outputs {
        let entities: Option<Vec<_>> = output.list("output", "entities")?.iter().map(Entity::read).collect();
        let entities = entities.ok_or_else(|| output.failed("the answer held an entity with no id."))?;
        let shown = |domain: &str| -> Vec<&Entity> {
            let of_domain = entities.iter().filter(|entity| entity.domain == domain);
            of_domain.filter(|entity| !ignored.iter().any(|glob| glob.is_match(entity.id))).collect()
        };
        let has = |domain: &str| entities.iter().any(|entity| entity.domain == domain);
        let label = output.step.label.as_deref();
        let asked = output.step.args.as_ref().and_then(|args| args.get("domain")?.as_str()).map(text::fold);
        match asked.as_deref().filter(|domain| !domain.is_empty()).or_else(|| only_domain(&entities)) {
            Some(domains)
                if domains.contains(',') && (entities.is_empty() || domains.split(',').map(str::trim).any(has)) =>
            {
                for domain in domains.split(',').map(str::trim).filter(|domain| !domain.is_empty()) {
                    lines.extend(section(usual_label(domain), domain, &shown(domain)));
                }
            }
            Some(domain) if has(domain) || entities.is_empty() => {
                lines.extend(section(label.unwrap_or(usual_label(domain)), domain, &shown(domain)));
            }
            Some(domain) => return Err(output.failed(&format!("the answer was not about the domain {domain}."))),
            None if entities.is_empty() => lines.push(format!("{}: none", label.unwrap_or("Entities"))),
            None => {
                for (domain, label) in OVERVIEW.into_iter().filter(|(domain, _)| has(domain)) {
                    lines.extend(section(label, domain, &shown(domain)));
                }
                let others = entities.iter().filter(|entity| OVERVIEW.iter().all(|known| known.0 != entity.domain));
                match others.count() {
                    0 => {}
                    count => lines.push(format!("Entities of other kinds, not shown: {count}")),
                }
            }
        }
    }
    Ok(lines.join("\n"))
}

fn usual_label(domain: &str) -> &str {
    OVERVIEW.iter().find(|known| known.0 == domain).map_or(domain, |known| known.1)
}

fn only_domain<'a>(entities: &[Entity<'a>]) -> Option<&'a str> {
    let first = entities.first()?.domain;
    entities.iter().all(|entity| entity.domain == first).then_some(first)
}

fn section(label: &str, domain: &str, entities: &[&Entity]) -> Vec<String> {
    if domain == "climate" && !entities.is_empty() {
        return entities.iter().map(|entity| entity.thermostat()).collect();
    }
    let active = entities.iter().filter(|entity| !IDLE.contains(&entity.state.as_str()));
    if !SWITCHED.contains(&domain) {
        return vec![line(label, active.map(|entity| entity.with_state()).collect())];
    }
    let (on, unsure): (Vec<&&Entity>, Vec<_>) = active.partition(|entity| entity.state == "on");
    let mut lines = Vec::new();
    // With every light out of reach, "none" would be a guess.
    if unsure.is_empty() || unsure.len() < entities.len() {
        lines.push(line(&format!("{label} on"), on.iter().map(|entity| entity.name.clone()).collect()));
    }
    if !unsure.is_empty() {
        lines.push(line(&format!("{label} not reporting"), unsure.iter().map(|entity| entity.with_state()).collect()));
    }
    lines
}

fn line(heading: &str, items: Vec<String>) -> String {
    if items.is_empty() { format!("{heading}: none") } else { format!("{heading}: {}", items.join(", ")) }
}

impl<'a> Entity<'a> {
    fn read(entity: &'a Value) -> Option<Self> {
        let (id, attributes) = (entity["entity_id"].as_str()?, &entity["attributes"]);
        // In a list of over 100 entities the name is at the top level.
        let names = [&attributes["friendly_name"], &entity["friendly_name"], &entity["entity_id"]];
        let name = names.into_iter().find_map(|name| phrase(name, MAX_CHARS))?;
        let state = match phrase(&entity["state"], MAX_CHARS) {
            Some(_) if attributes["mode"] == "password" => "hidden".into(),
            state => state.unwrap_or_else(|| "unknown".into()),
        };
        Some(Self { id, domain: id.split('.').next()?, name, state, attributes })
    }

    fn attribute(&self, name: &str) -> Option<String> {
        phrase(&self.attributes[name], 20)
    }

    fn with_state(&self) -> String {
        match self.attribute("unit_of_measurement").filter(|_| self.state.parse::<f64>().is_ok()) {
            Some(unit) => format!("{} ({} {unit})", self.name, self.state),
            None => format!("{} ({})", self.name, self.state),
        }
    }

    fn thermostat(&self) -> String {
        let single = self.attribute("temperature");
        let target = match (self.attribute("target_temp_low"), self.attribute("target_temp_high")) {
            (Some(low), Some(high)) if single.is_none() || matches!(&*self.state, "heat_cool" | "auto") => {
                Some(format!("{low} to {high}"))
            }
            (low, high) => single.or(low).or(high),
        };
        let target = target.map(|target| format!(", set to {target}"));
        let current = self.attribute("current_temperature").map(|current| format!(", currently {current}"));
        format!("{}: {}{}{}", self.name, self.state, target.unwrap_or_default(), current.unwrap_or_default())
    }
}
