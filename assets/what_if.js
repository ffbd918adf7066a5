// The browser's half of components/what_if.py.
(function (glassgraph) {
  let tried = null; // The view about which a trial's words are on the page.

  const setTrial = (data) => window.dash_clientside.set_props("trial-asked", { data: { ...data, sent: Date.now() } });

  function trial(fields) {
    tried = glassgraph.view();
    setTrial({ view: tried, ...fields });
  }

  // A trial's words go once the user moves on, or undoes what it did.
  function forgetTrial({ view }) {
    if (!tried) return;
    const moved = view.case !== tried.case || view.index !== tried.index || (tried.applied && String(view.edits) !== tried.applied);
    if (moved) setTrial({});
    tried = moved ? null : { ...tried, applied: String(view.edits) === String(tried.edits) ? tried.applied : String(view.edits) };
  }

  function applyEdit(_clicks, _submits, kind, node, other) {
    const value = document.getElementById("edit-value").value.trim();
    const parts = { smiles: [value], remove: [node], cut: [node, other], join: [node, other], set: [node, other, value] }[kind];
    if (parts?.every(Boolean)) glassgraph.edit(`${kind}:${parts}`);
    else document.getElementById("message").textContent = "Fill in each field under What if, then apply the edit.";
  }

  Object.assign((glassgraph.actions ??= {}), {
    test: (button) => trial({ pane: glassgraph.panes().findIndex(({ root }) => root.contains(button)) }),
    flip: () => trial({}),
  });
  Object.assign(((window.dash_clientside ??= {}).glassgraph ??= {}), { applyEdit, forgetTrial });
})((window.glassgraph ??= {}));
