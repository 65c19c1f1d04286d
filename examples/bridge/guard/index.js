// An OpenClaw plugin that limits what the outside agent may change in Home Assistant.

const AGENT = "external";

/** The services allowed in each domain. @type {Map<string, string[]>} */
const ALLOWED = new Map([
  ["light", ["turn_on", "turn_off"]],
  ["fan", ["turn_on", "turn_off"]],
  ["climate", ["set_temperature"]],
  ["media_player", ["media_play", "media_pause", "turn_off"]],
]);

/** Any other setting is refused, because service data can name further targets. */
const SETTINGS = ["brightness", "brightness_pct", "percentage", "temperature", "target_temp_low", "target_temp_high"];

/**
 * @param {Record<string, any>} params
 * @returns {string | undefined} Why the call is refused.
 */
function refusal({ domain, service, entity_id: entity, data: settings, ...others }) {
  if (!ALLOWED.get(domain)?.includes(service)) return "that action is not allowed from outside the house";
  if (typeof entity !== "string" || entity.match(/^(\w+)\.\w+$/)?.[1] !== domain) return `name one ${domain} entity`;
  const unknown = [...Object.keys(others), ...Object.keys(settings ?? {}).filter((name) => !SETTINGS.includes(name))];
  if (unknown.length > 0) return `these settings are not allowed: ${unknown.join(", ")}`;
}

export default {
  id: "house-guard",
  name: "House guard",
  /** @param {{on(hook: string, handler: (call: any, context: any) => object | undefined): void}} api */
  register(api) {
    api.on("before_tool_call", (call, context) => {
      if (context.agentId !== AGENT || call.toolName !== "hass_service_call") return;
      const reason = refusal(call.params);
      if (reason) return { block: true, blockReason: `House guard: ${reason}.` };
    });
  },
};
