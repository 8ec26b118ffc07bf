const js = require("@eslint/js");

// Undefined names are left to the type check, which knows the browser's globals.
module.exports = [
  js.configs.recommended,
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } },
];
