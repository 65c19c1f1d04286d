/** Returns a function that runs a subtest, and ends the whole test if it fails: each step builds on the last. */
export function story(t) {
  return async (name, body) => {
    let passed = false;
    await t.test(name, async () => {
      await body();
      passed = true;
    });
    if (!passed) throw new Error(`Stopped at the step "${name}"`);
  };
}
