// tools/lint puts these packages on NODE_PATH.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [js.configs.recommended, { languageOptions: { globals: globals.node } }];
