use super::*;

fn entity(id: &str, state: &str, name: &str, attributes: Value) -> Value {
    json!({ "entity_id": id, "state": state, "attributes": merged(json!({ "friendly_name": name }), attributes) })
}

fn plain(id: &str, state: &str, name: &str) -> Value {
    entity(id, state, name, json!({}))
}

fn status(domain: Option<&str>, label: &str, answer: Value) -> Result<String, String> {
    let step = json!({ "tool": "hass_state_list", "args": { "domain": domain }, "label": label });
    condensed(Some("home-assistant-status"), vec![(step, answer)])
}

#[test]
fn lights_that_are_on_are_named_unless_ignored() {
    let lights = json!({ "output": [
        plain("light.kitchen", "on", "Kitchen"),
        { "entity_id": "light.hall", "state": "on", "friendly_name": "Hall" },
        { "entity_id": "light.shed_led_1", "state": "on" },
        plain("light.led_router", "on", "Router"),
        plain("light.attic", "off", "Attic"),
    ] });
    assert_eq!(status(Some("light"), "Lights", lights).unwrap(), "Lights on: Kitchen, Hall, light.shed_led_1");
    assert_eq!(status(Some("light"), "Lights", json!([])).unwrap(), "Lights on: none");
}

#[test]
fn what_is_out_of_reach_does_not_read_as_off_or_closed() {
    let covers = json!([
        plain("cover.garage", "unavailable", "Garage"),
        plain("cover.gate", "closed", "Gate"),
        plain("cover.blind", "open", "Blind"),
    ]);
    assert_eq!(status(Some("cover"), "Covers", covers.clone()).unwrap(), "Covers: Garage (unavailable), Blind (open)");
    assert!(status(Some("light"), "Lights", covers).unwrap_err().contains("not about the domain light"));

    let (porch, hall) = (plain("light.porch", "unknown", "Porch"), plain("light.hall", "on", "Hall"));
    let unsure = "Lights not reporting: Porch (unknown)";
    assert_eq!(status(Some("light"), "Lights", json!([porch])).unwrap(), unsure);
    assert_eq!(status(Some("light"), "Lights", json!([porch, hall])).unwrap(), format!("Lights on: Hall\n{unsure}"));
}

#[test]
fn a_thermostat_keeps_both_bounds() {
    let thermostats = json!([
        entity("climate.a", "heat", "Thermostat", json!({ "temperature": 68.0, "current_temperature": 66 })),
        entity("climate.b", "heat_cool", "Loft", json!({ "target_temp_low": 19.5, "target_temp_high": 24 })),
        entity("climate.c", "off", "Shed", json!({ "temperature": null, "current_temperature": 0 })),
    ]);
    assert_eq!(
        status(Some("climate"), "Heating", thermostats).unwrap(),
        "Thermostat: heat, set to 68, currently 66\nLoft: heat_cool, set to 19.5 to 24\nShed: off, currently 0"
    );
}

#[test]
fn tokens_coordinates_and_passwords_stay_at_home() {
    let house = json!([
        entity("media_player.tv", "playing", "TV", json!({ "entity_picture": "/proxy?token=abc" })),
        entity("device_tracker.van", "not_home", "Van", json!({ "latitude": 51.5, "longitude": -0.1 })),
        entity("text.wifi", "hunter2", "Wi-Fi", json!({ "mode": "password" })),
        entity("sensor.loft", "12.5", "Loft", json!({ "unit_of_measurement": "°C" })),
    ]);
    let of = |domain| status(domain, "Found", house.clone()).unwrap();
    assert_eq!(of(Some("device_tracker")), "Found: Van (not_home)");
    assert_eq!(of(Some("text")), "Found: Wi-Fi (hidden)");
    assert_eq!(of(Some("sensor")), "Found: Loft (12.5 °C)");
    assert_eq!(of(Some("Media_Player, light")), "Media: TV (playing)\nLights on: none");
    assert_eq!(of(None), "Media: TV (playing)\nEntities of other kinds, not shown: 3");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_name_or_state_forges_a_line(text in "([\n\r\u{b}\u{85}\u{2028}]|\\PC){0,30}", climate: bool) {
        let domain = if climate { "climate" } else { "cover" };
        let entity = entity(&format!("{domain}.{text}"), &text, &text, json!({ "temperature": text }));
        let line = status(Some(domain), "Found", json!([entity])).unwrap();
        prop_assert!(!line.contains(['\n', '\r', '\u{b}', '\u{85}', '\u{2028}']), "{:?}", line);
    }
}
