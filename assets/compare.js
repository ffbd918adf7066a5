// Changes to the list of panes, to the edits and to the group. Each one ends in a new view.
(function (glassgraph) {
  const view = () => glassgraph.view();
  const entries = () => view().methods.map((method, at) => ({ method, own: view().panes[at + 1] ?? {} }));
  const entryOf = (button) => Number(button.closest(".pane").dataset.entry);

  function arrange(list, more = {}) {
    const panes = Object.fromEntries(list.map(({ own }, at) => [at + 1, own]));
    if (list.length) glassgraph.change({ methods: list.map(({ method }) => method), panes, ...more });
  }

  const withOwn = (entry, fields) => entries().map((one, at) => (at + 1 === entry ? { ...one, own: { ...one.own, ...fields } } : one));
  const changePane = (entry, fields) => arrange(withOwn(entry, fields));

  // The picker lists each method once, however many panes show it.
  function chooseMethods(methods) {
    const added = methods.filter((method) => !view().methods.includes(method)).map((method) => ({ method, own: {} }));
    arrange([...entries().filter(({ method }) => methods.includes(method)), ...added]);
  }

  // A method's only pane keeps its settings under the method's name, which makes the plainer address.
  function applySettings({ entry, own, settings }) {
    const method = view().methods[entry - 1];
    const shared = view().settings[method] ?? {};
    const alone = view().methods.filter((other) => other === method).length === 1;
    const list = entries().map((one, at) => {
      if (at + 1 === entry) return { method, own: { ...own, settings: alone ? {} : settings } };
      return one.method === method ? { method, own: { ...one.own, settings: { ...shared, ...one.own.settings } } } : one;
    });
    arrange(list, { settings: { ...view().settings, [method]: alone ? settings : {} } });
  }

  function pin(entry) {
    if (view().panes[entry]?.index) return changePane(entry, { index: null });
    const list = withOwn(entry, { index: view().index });
    // With every pane pinned, there would be nothing to compare with.
    arrange(list.some(({ own }) => !own.index) ? list : [...list, entries()[entry - 1]]);
  }

  const edit = (text) => glassgraph.change({ edits: [...view().edits, text] });

  function toggleGrouped(node) {
    const others = view().group.filter((member) => member !== node);
    glassgraph.change({ group: others.length < view().group.length ? others : [...others, node] });
  }

  Object.assign((glassgraph.actions ??= {}), {
    pin: (button) => pin(entryOf(button)),
    copy: (button) => arrange(entries().toSpliced(entryOf(button), 0, entries()[entryOf(button) - 1])),
    close: (button) => arrange(entries().toSpliced(entryOf(button) - 1, 1)),
    settings: (button) => window.dash_clientside.set_props("settings-asked", { data: { view: view(), entry: entryOf(button), sent: Date.now() } }),
    difference: () => glassgraph.change({ difference: !view().difference }),
    undo: () => glassgraph.change({ edits: view().edits.slice(0, -1) }),
  });
  Object.assign(glassgraph, { changePane, chooseMethods, edit, toggleGrouped });
  Object.assign(((window.dash_clientside ??= {}).glassgraph ??= {}), { applySettings });
})((window.glassgraph ??= {}));
