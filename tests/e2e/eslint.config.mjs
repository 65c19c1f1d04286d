// Paths are relative to the repository's root, where `npm run lint` runs.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", "**/.venv/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error", "no-shadow": "error" } },
  { files: ["static/**/*.js", "tests/e2e/support/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
