// The view (case, index, methods, class, settings, edits) lives here, and the address mirrors it.
// A change goes to the server as a request; the scene that comes back is painted at once, and only then do
// the controls and charts follow.
(function (glassgraph) {
  const POLL_MS = 250;
  const CHARTS_AFTER_MS = 40;
  const LOCAL = ["layer", "top", "bonds"]; // These only choose among scores that the browser has already.
  const tab = Math.random().toString(36).slice(2);

  let request = { serial: 0 };
  let view = {}; // What was last asked for.
  let good = null; // The last scene that was painted.
  let timers = [];
  const published = {};

  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  const text = (id, value) => (document.getElementById(id).textContent = value);
  const waiting = () => document.body.classList.contains("waiting");
  const same = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

  // Sets a component's properties, unless it has them already.
  function publish(id, props) {
    const changed = Object.entries(props).filter(([name, value]) => !same(published[id]?.[name], value));
    published[id] = { ...published[id], ...props };
    if (changed.length) setProps(id, Object.fromEntries(changed));
  }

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

  // Leads to a page, a state of it and a view. Edits and the group stay behind with their example.
  function go({ page, state, ...fields }) {
    const elsewhere = fields.case !== undefined && fields.case !== view.case;
    if (elsewhere) glassgraph.address.forget();
    glassgraph.address.move(page, state);
    if (elsewhere) ask(fields);
    else if (Object.keys(fields).length) {
      change({ ...("index" in fields && { edits: [], group: [] }), ...("methods" in fields && { panes: {} }), ...fields });
    } else if (good && !waiting()) show(false);
  }

  function adjust(fields) {
    view = { ...view, ...fields };
    if (good && !waiting()) show(true);
  }

  function address() {
    const others = good.address.slice(1).split("&").filter((pair) => !LOCAL.includes(pair.split("=")[0]));
    return `?${[...others, ...LOCAL.filter((name) => view[name]).map((name) => `${name}=${view[name]}`)].join("&")}`;
  }

  function show(replace) {
    if (glassgraph.address.page() === "explain") {
      glassgraph.paint(good, view);
      showTools();
    }
    glassgraph.address.write(address(), replace);
    document.title = `${good.title} · Glassgraph`;
    requestAnimationFrame(() => timers.push(setTimeout(follow, CHARTS_AFTER_MS)));
  }

  function showTools() {
    const stepper = document.getElementById("layer");
    const layers = good.layers > 1 ? [null, ...Array.from({ length: good.layers }, (_, at) => at + 1)] : [];
    // The buttons stay while their number does, and with them the keyboard's focus.
    if (stepper.children.length !== layers.length) {
      stepper.replaceChildren(...layers.map((layer) => glassgraph.button(layer ?? "All layers", () => adjust({ layer }), "toggle")));
    }
    layers.forEach((layer, at) => (stepper.children[at].ariaPressed = layer === (view.layer <= good.layers ? view.layer : null)));
    text("top-label", view.top ? `Top ${view.top}` : "Top: all");
    const useful = { difference: good.panes.length > 1, bonds: good.panes.some(({ contours, heat }) => contours.length && heat.edges) };
    for (const [name, shown] of Object.entries(useful)) {
      Object.assign(document.querySelector(`[data-action="${name}"]`), { ariaPressed: Boolean(view[name]), hidden: !shown });
    }
  }

  function receive(answer) {
    if (!answer || answer.serial !== request.serial) return;
    if (!glassgraph.mounted()) return void requestAnimationFrame(() => receive(answer));
    const first = waiting();
    document.body.classList.remove("waiting");
    if (answer.error) return refuse(answer.error);
    if (!request.fallback && first) text("message", "");
    good = answer.scene;
    view = typeof request.view === "string" ? good.view : { ...good.view, ...Object.fromEntries(LOCAL.map((name) => [name, name in view ? view[name] : good.view[name]])) };
    text("subject-title", good.title);
    text("subject-detail", good.detail);
    show(request.replace || !first);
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
    if (waiting()) return;
    const { controls, panes, drawings, ready } = good;
    for (const [id, props] of Object.entries(controls)) publish(id, props);
    publish("top", { value: view.top ?? controls.top.max });
    publish("opened", { data: good.view.case });
    const { layer, head, top, bonds, scale, difference, ...explained } = good.view;
    const page = glassgraph.address.page();
    const own = panes.find((pane) => pane.grouped) ?? panes[0];
    const nodes = drawings[own.drawing].nodes.map((node) => node.id);
    const done = panes.map((pane) => pane.state === "done");
    if (page === "explain") publish("painted", { data: { view: explained, ready, done, nodes } });
    publish(`shown-${page}`, { data: { case: good.view.case, view: explained, state: glassgraph.address.state() } });
  }

  // A control reports every new value, also those that `follow` gave it; only the user's own are changes.
  function steer() {
    for (const { prop_id, value } of window.dash_clientside.callback_context.triggered) {
      const id = prop_id.split(".")[0];
      if (!published[id] || same(published[id].value, value)) continue;
      published[id].value = value;
      if (id === "case") go({ case: value });
      else if (id === "methods") glassgraph.chooseMethods(value);
      else if (id === "top") adjust({ top: value < published.top.max ? value : null });
      else if (id === "find-target") go({ target: value, versus: null, state: { start: null, region: null } });
      else change({ [id]: value === "default" ? null : value });
    }
  }

  function submit() {
    const typed = document.getElementById("search").value.trim();
    if (typed) go({ index: typed });
  }

  Object.assign((glassgraph.actions ??= {}), {
    open: (button) => go({ index: button.dataset.index }),
    go: (button) => go(JSON.parse(button.dataset.place)),
    page: (button) => go({ page: button.dataset.page }),
    theme: () => glassgraph.theme.toggle(),
    bonds: () => adjust({ bonds: !view.bonds }),
    fit: () => glassgraph.fit(),
    retry: () => change({}),
    cancel: (button) => send({ ...request, view, cancel: glassgraph.panes().findIndex(({ root }) => root.contains(button)) }),
  });

  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-action]");
    if (button) glassgraph.actions[button.dataset.action](button);
  });
  document.addEventListener("themechange", () => good && !waiting() && show(true));
  window.addEventListener("popstate", openAddress);

  const inspect = (node) => setProps("feature-node", { value: String(node) });

  Object.assign(glassgraph, { change, go, inspect, view: () => view });
  Object.assign(((window.dash_clientside ??= {}).glassgraph ??= {}), { start, go, receive, steer, submit });
  (window.dashMantineFunctions ??= {}).annotatedOption = ({ option, checked }) =>
    React.createElement(
      "div",
      { className: checked ? "option chosen" : "option" },
      React.createElement("div", null, option.label),
      option.note && React.createElement("div", { className: "option-note" }, option.note),
    );
})((window.glassgraph ??= {}));
