// The browser's half of components/job_panel.py.
(function (callbacks) {
  // Each answer allows the clock one more tick, so polls never pile up behind a slow one.
  callbacks.showJob = function (begun, polled, ticks) {
    const { no_update, callback_context } = window.dash_clientside;
    const answer = callback_context.triggered.some(({ prop_id }) => prop_id.endsWith("-begun.data")) ? begun : polled;
    if (answer.ticket !== begun.ticket) return Array(6).fill(no_update);
    if (answer.label) return [null, false, answer.label, String(answer.fraction), (ticks ?? 0) + 1, false];
    return [answer.content ?? null, true, "", "0", ticks ?? 0, true];
  };
})(((window.dash_clientside ??= {}).glassgraph ??= {}));
