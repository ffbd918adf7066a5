// The view (case, index, methods, class, settings) lives here, and the address mirrors it.
// A change goes to the server as a request; the scene that comes back is painted at once, and only then do
// the controls and charts follow.
(function (glassgraph) {
  const POLL_MS = 250;
  const CHARTS_AFTER_MS = 40;
  const tab = Math.random().toString(36).slice(2);

  let request = { serial: 0 };
  let view = {}; // What was last asked for.
  let good = null; // The last scene that was painted.
  let timers = [];
  const published = {};

  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  const text = (id, value) => (document.getElementById(id).textContent = value);

  // Sets a component's properties, unless it has them already.
  function publish(id, props) {
    const changed = Object.entries(props).filter(([name, value]) => !same(published[id]?.[name], value));
    published[id] = { ...published[id], ...props };
    if (changed.length) setProps(id, Object.fromEntries(changed));
  }

  const same = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

  function send(next) {
    timers.forEach(clearTimeout);
    timers = [];
    request = next;
    setProps("request", { data: { view: next.view, tab, serial: next.serial, cancel: next.cancel, sent: Date.now() } });
  }

  function ask(wanted, options = {}) {
    if (typeof wanted !== "string") view = wanted;
    document.body.classList.add("waiting");
    send({ view: wanted, serial: request.serial + 1, ...options });
  }

  const change = (fields) => ask({ ...view, ...fields });

  function openAddress() {
    glassgraph.address.read();
    ask(location.search, { replace: true });
  }

  function start() {
    glassgraph.theme.apply();
    openAddress();
  }

  function go({ page, state, ...fields }) {
    const elsewhere = fields.case !== undefined && fields.case !== view.case;
    if (elsewhere) glassgraph.address.forget();
    glassgraph.address.move(page, state);
    if (Object.keys(fields).length) return elsewhere ? ask(fields) : change(fields);
    if (!good || document.body.classList.contains("waiting")) return;
    show(false);
  }

  function show(replace) {
    if (glassgraph.address.page() === "explain") glassgraph.paint(good);
    glassgraph.address.write(good.address, replace);
    requestAnimationFrame(() => timers.push(setTimeout(follow, CHARTS_AFTER_MS)));
  }

  function receive(answer) {
    if (!answer || answer.serial !== request.serial) return;
    if (!glassgraph.mounted()) return void requestAnimationFrame(() => receive(answer));
    document.body.classList.remove("waiting");
    if (answer.error) return refuse(answer.error);
    if (!request.fallback) text("message", "");
    good = answer.scene;
    view = good.view;
    text("subject-title", good.title);
    text("subject-detail", good.detail);
    show(request.replace);
    if (good.panes.some((pane) => ["queued", "running"].includes(pane.state))) {
      timers.push(setTimeout(() => send({ ...request, view, cancel: undefined }), POLL_MS));
    }
  }

  // Says what was wrong and returns to the last good view. With none, it tries the case alone, then the default.
  function refuse(message) {
    const fallback = request.fallback ?? 0;
    if (!fallback) text("message", message);
    const name = new URLSearchParams(location.search).get("case");
    const views = [...(good ? [good.view] : name ? [{ case: name }] : []), {}];
    if (fallback < views.length) ask(views[fallback], { replace: true, fallback: fallback + 1 });
  }

  function follow() {
    const { controls, panes, drawing } = good;
    for (const [id, props] of Object.entries(controls)) publish(id, props);
    publish("opened", { data: good.view.case });
    const ready = panes.filter((pane) => pane.state === "done").map((pane) => pane.method);
    const { layer, head, ...explained } = good.view;
    const page = glassgraph.address.page();
    publish(`shown-${page}`, { data: { case: good.view.case, view: explained, state: glassgraph.address.state() } });
    if (page !== "explain") return;
    publish("painted", { data: { view: explained, ready, nodes: drawing.nodes.map((node) => node.id) } });
  }

  // A control reports every new value, also those that `follow` gave it; only the user's own are changes.
  function steer() {
    for (const { prop_id, value } of window.dash_clientside.callback_context.triggered) {
      const id = prop_id.split(".")[0];
      if (!published[id] || same(published[id].value, value)) continue;
      published[id].value = value;
      if (id === "case") go({ case: value });
      else if (id !== "methods") change({ [id]: value === "default" ? null : value });
      else if (value.length) change({ methods: value });
    }
  }

  function submit() {
    const typed = document.getElementById("search").value.trim();
    if (typed) change({ index: typed });
  }

  const ACTIONS = {
    open: (button) => change({ index: button.dataset.index }),
    go: (button) => go(JSON.parse(button.dataset.place)),
    page: (button) => go({ page: button.dataset.page }),
    theme: () => glassgraph.theme.toggle(),
    fit: () => glassgraph.fit(),
    retry: () => change({}),
    cancel: (button) => send({ ...request, view, cancel: button.closest(".pane").dataset.method }),
    settings: (button) =>
      setProps("settings-asked", { data: { view, method: button.closest(".pane").dataset.method, sent: Date.now() } }),
  };

  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-action]");
    if (button) ACTIONS[button.dataset.action](button);
  });
  for (const [type, entering] of Object.entries({ mouseover: true, focusin: true, mouseout: false, focusout: false })) {
    document.addEventListener(type, (event) => {
      const row = event.target.closest?.("[data-walk]");
      if (row) glassgraph.trace(entering ? JSON.parse(row.dataset.walk) : null);
    });
  }
  window.addEventListener("popstate", openAddress);

  const applySettings = ({ method, settings }) => change({ settings: { ...view.settings, [method]: settings } });
  const inspect = (node) => setProps("feature-node", { value: String(node) });

  Object.assign(glassgraph, { change, go, inspect });
  Object.assign(((window.dash_clientside ??= {}).glassgraph ??= {}), { start, go, receive, steer, submit, applySettings });
  (window.dashMantineFunctions ??= {}).annotatedOption = ({ option, checked }) =>
    React.createElement(
      "div",
      { className: checked ? "option chosen" : "option" },
      React.createElement("div", null, option.label),
      option.note && React.createElement("div", { className: "option-note" }, option.note),
    );
})((window.glassgraph ??= {}));
