// A Gateway plugin: a house whose state can change, and a guard that allows only its lights to.
const entity = (id, state, name, more) => ({ entity_id: id, state, attributes: { friendly_name: name, ...more } });

// The Gateway may load a plugin more than once.
const house = (globalThis.testHouse ??= [
  entity("light.porch", "on", "Porch"),
  entity("light.study", "on", "Study"),
  entity("light.attic", "off", "Attic"),
  entity("cover.garage", "open", "Garage"),
  entity("lock.front", "locked", "Front door"),
  entity("media_player.radio", "playing", "Radio", { entity_picture: "/proxy?token=picture-secret" }),
]);

const TOOLS = {
  hass_state_list: ({ domain }) => ({ output: house.filter(({ entity_id }) => entity_id.startsWith(`${domain}.`)) }),
  hass_service_call({ entity_id, service }) {
    const changed = house.find((each) => each.entity_id === entity_id);
    changed.state = { turn_off: "off", unlock: "unlocked" }[service];
    return { output: [changed] };
  },
  // Real calendar tools report a failure inside a success.
  calendar_fetch: () => ({ error: "The calendar's sign-in has expired" }),
  owner_notes: () => ({ notes: "For the main agent only" }),
};

export default {
  id: "test-house",
  name: "Test house",
  register(api) {
    const text = { type: "string" };
    const parameters = { type: "object", properties: { domain: text, service: text, entity_id: text } };
    for (const [name, run] of Object.entries(TOOLS)) {
      const execute = async (id, args) => ({ content: [{ type: "text", text: `${name} ran` }], details: run(args) });
      api.registerTool({ name, description: name, parameters, execute });
    }
    api.on("before_tool_call", ({ toolName, params }) => {
      if (toolName !== "hass_service_call" || params.entity_id?.startsWith("light.")) return undefined;
      return { block: true, blockReason: "Only lights may be changed from outside" };
    });
  },
};
