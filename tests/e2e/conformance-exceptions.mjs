// What Belayer does not pass in the official conformance suite, and why. An entry with `checks` excuses only those.

/** Most reasons below rest on this: declaring more means taking scenarios off the list. */
export const COVERED_CAPABILITIES = { tools: {}, resources: {}, extensions: { "io.modelcontextprotocol/ui": {} } };

const NO_PROMPTS = "Belayer declares no prompts.";
const NO_SUBSCRIPTIONS = "Belayer declares no subscriptions and no change notifications.";

const BOTH = [
  {
    reason: NO_PROMPTS,
    scenarios: [
      "prompts-get-simple",
      "prompts-get-with-args",
      "prompts-get-embedded-resource",
      "prompts-get-with-image",
    ],
  },
  { reason: "Belayer declares no completions.", scenarios: ["completion-complete"] },
];

export const EXCEPTIONS = {
  "2026-07-28": [
    ...BOTH,
    { reason: NO_PROMPTS, scenarios: ["prompts-list", "input-required-result-non-tool-request"] },
    { reason: NO_PROMPTS, scenarios: ["caching"], checks: ["sep-2549-prompts-list-caching-hints"] },
    {
      reason: NO_SUBSCRIPTIONS,
      scenarios: ["server-stateless"],
      checks: [
        "sep-2575-server-sends-subscription-ack",
        "sep-2575-server-tags-subscription-id",
        "sep-2575-server-honors-notification-filter",
        "sep-2575-server-sends-prompts-list-changed-on-subscription",
        "sep-2575-server-sends-tools-list-changed-on-subscription",
      ],
    },
    {
      reason: "No tool requires a capability of the client.",
      scenarios: ["server-stateless"],
      checks: ["sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"],
    },
    {
      reason: "Needs the server to ask for a form, a sample or roots. Belayer can ask a client only to open a URL.",
      scenarios: [
        "input-required-result-basic-elicitation",
        "input-required-result-basic-sampling",
        "input-required-result-basic-list-roots",
        "input-required-result-capability-check",
        "input-required-result-missing-input-response",
        "input-required-result-multi-round",
        "input-required-result-multiple-input-requests",
        "input-required-result-request-state",
        "input-required-result-result-type",
        "input-required-result-tampered-state",
      ],
    },
    {
      reason: "A warning: Belayer reads `inputResponses: null` as absent, since clients write unset members that way.",
      scenarios: ["input-required-result-validate-input"],
      checks: ["sep-2322-error-on-protocol-error"],
    },
    {
      reason: "No tool mirrors an argument into a header with `x-mcp-header`.",
      scenarios: ["http-custom-header-server-validation"],
    },
    {
      reason: "Belayer does not declare the tasks extension.",
      scenarios: [
        "tasks-capability-negotiation",
        "tasks-dispatch-and-envelope",
        "tasks-lifecycle",
        "tasks-mrtr-composition",
        "tasks-mrtr-input",
        "tasks-request-headers",
        "tasks-request-state-removal",
        "tasks-required-task-error",
        "tasks-status-notifications",
        "tasks-wire-fields",
      ],
    },
  ],
  "2025-11-25": [
    ...BOTH,
    { reason: "Belayer declares no logging.", scenarios: ["logging-set-level", "tools-call-with-logging"] },
    { reason: NO_SUBSCRIPTIONS, scenarios: ["resources-subscribe", "resources-unsubscribe"] },
    {
      reason: "Belayer keeps no protocol sessions, which are optional.",
      scenarios: ["server-session-lifecycle", "server-sse-multiple-streams", "server-sse-polling"],
    },
    {
      reason: "Belayer sends no requests to a client: at this revision the answer would need a protocol session.",
      scenarios: [
        "tools-call-sampling",
        "tools-call-elicitation",
        "elicitation-sep1034-defaults",
        "elicitation-sep1330-enums",
      ],
    },
  ],
};

/** Checks that pass on the fixture, and that a catalogue with these `capabilities` gives the suite no way to try. */
export function fixtureOnly(capabilities) {
  const tools = {
    reason: "These need `test_*` tools.",
    scenarios: ["server-stateless"],
    checks: ["sep-2575-http-server-no-independent-requests-on-stream", "sep-2575-server-no-log-without-loglevel"],
  };
  const resources = {
    reason: "This needs a resource to read.",
    scenarios: ["caching"],
    checks: ["sep-2549-resources-read-caching-hints"],
  };
  return capabilities.resources ? [tools] : [tools, resources];
}
