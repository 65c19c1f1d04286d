//! The operator's file of plans.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::Limit;
use crate::infra::text::{fold, line_at, trim};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// With no file it is empty, and there are no limits.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    default: Option<Spanned<String>>,
    /// Where a customer manages their subscription.
    pub portal_link: Option<Link>,
    #[serde(default)]
    plans: BTreeMap<String, Spanned<Plan>>,
}

/// A limit that is left out is no limit.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    name: Option<String>,
    devices: Option<Amount>,
    members: Option<Amount>,
    connections: Option<Amount>,
    concurrent_turns: Option<Amount>,
    monthly_tokens: Option<Amount>,
    pub payment_link: Option<Link>,
    #[serde(default)]
    pub stripe_prices: Vec<String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Amount(i64);

impl TryFrom<toml::Value> for Amount {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let amount = value.as_integer().filter(|amount| *amount >= 0);
        amount.map(Self).ok_or("expected a whole number, 0 or more, with no quotes; leave the line out for no limit")
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Link(pub Url);

impl TryFrom<String> for Link {
    type Error = &'static str;

    fn try_from(typed: String) -> Result<Self, Self::Error> {
        Url::parse(&typed).ok().filter(|url| url.scheme() == "https").map(Self).ok_or("expected an https:// address")
    }
}

impl Plan {
    pub fn name_or<'a>(&'a self, key: &'a str) -> &'a str {
        self.name.as_deref().map(trim).filter(|name| !name.is_empty()).unwrap_or(key)
    }

    pub fn limit(&self, limit: Limit) -> Option<i64> {
        let amount = match limit {
            Limit::Devices => self.devices,
            Limit::Members => self.members,
            Limit::Connections => self.connections,
            Limit::ConcurrentTurns => self.concurrent_turns,
            Limit::MonthlyTokens => self.monthly_tokens,
        };
        amount.map(|amount| amount.0)
    }
}

impl Catalogue {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let unreadable = || format!("cannot read {} (BELAYER_PLANS) as UTF-8 text", path.display());
        let size = path.metadata().with_context(unreadable)?.len();
        ensure!(size <= MAX_FILE_BYTES, "{} is too large for a plans file: the limit is 1 MiB", path.display());
        let text = std::fs::read_to_string(path).with_context(unreadable)?;
        text.parse().map_err(|cause| anyhow!("{}, {cause}", path.display()))
    }

    /// With their keys, in the file's order.
    pub fn plans(&self) -> Vec<(&str, &Plan)> {
        let mut plans: Vec<_> = self.plans.iter().collect();
        plans.sort_by_key(|(_, plan)| plan.span().start);
        plans.into_iter().map(|(key, plan)| (key.as_str(), plan.get_ref())).collect()
    }

    /// In any letter case.
    pub fn get(&self, typed: &str) -> Option<(&str, &Plan)> {
        let typed = fold(typed);
        self.plans.iter().find(|(key, _)| fold(key) == typed).map(|(key, plan)| (key.as_str(), plan.get_ref()))
    }

    /// The key of the plan that one of these Stripe prices buys.
    pub fn sold_at(&self, prices: &[String]) -> Option<&str> {
        let is_bought = |listed: &String| prices.iter().any(|price| price == trim(listed));
        self.plans().into_iter().find(|(_, plan)| plan.stripe_prices.iter().any(is_bought)).map(|(key, _)| key)
    }

    /// The plan of a workspace that has none, or whose plan has left the file.
    pub fn default_plan(&self) -> Option<(&str, &Plan)> {
        self.get(self.default.as_ref()?.get_ref())
    }
}

impl std::str::FromStr for Catalogue {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let at = |offset: usize, cause: &str| format!("line {}: {cause}", line_at(text, offset));
        let catalogue: Self =
            toml::from_str(text).map_err(|error| at(error.span().unwrap_or_default().start, error.message()))?;
        if catalogue.default_plan().is_none() {
            let offset = catalogue.default.map_or(0, |named| named.span().start);
            return Err(at(offset, "`default` must name a plan in this file, and come before the first [plans.NAME]"));
        }
        let (mut keys, mut prices) = (HashSet::new(), HashSet::new());
        for (key, plan) in &catalogue.plans {
            if !keys.insert(fold(key)) {
                return Err(at(plan.span().start, &format!("two plans are called {key}, in different letter case")));
            }
            if let Some(price) = plan.get_ref().stripe_prices.iter().find(|price| !prices.insert(trim(price))) {
                return Err(at(plan.span().start, &format!("the price {price} is listed twice")));
            }
        }
        Ok(catalogue)
    }
}
