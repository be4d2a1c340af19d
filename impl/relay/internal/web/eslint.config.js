import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals['shared-node-browser'] }, rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { files: ['page.js', 'testdata/*'], languageOptions: { globals: globals.browser } },
  { files: ['testdata/*'], languageOptions: { globals: globals.node } },
];
