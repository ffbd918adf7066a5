// The address holds the page, each page's own state, and the view: ?case=cora&index=10&page=find&find-sort=error
(function (glassgraph) {
  const HOME = "explain";
  let page = HOME;
  let states = {};

  const pages = () => [...document.querySelectorAll(".page-tab")].map((tab) => tab.dataset.page);

  function read() {
    const query = new URLSearchParams(location.search);
    page = pages().includes(query.get("page")) ? query.get("page") : HOME;
    states = Object.fromEntries(pages().map((name) => [name, {}]));
    for (const [key, value] of query) {
      const [, owner, name] = key.match(/^([a-z]+)-(\w+)$/) ?? [];
      if (Object.hasOwn(states, owner)) states[owner][name] = value;
    }
    reveal();
  }

  // Another page's state is remembered, but only the open page's is worth sending to a colleague.
  function write(viewQuery, replace) {
    const own = Object.entries(states[page]).map(([name, value]) => [`${page}-${name}`, value]);
    const rest = String(new URLSearchParams([...(page === HOME ? [] : [["page", page]]), ...own])).replaceAll("%2C", ",");
    const query = viewQuery + (rest && `&${rest}`);
    if (new URL(query, location.href).search !== location.search) history[replace ? "replaceState" : "pushState"](null, "", query);
  }

  function move(to = page, state = {}) {
    if (pages().includes(to)) page = to;
    for (const [name, value] of Object.entries(state)) {
      if (value === null || value === "") delete states[page][name];
      else states[page][name] = String(value);
    }
    reveal();
  }

  function reveal() {
    document.body.dataset.page = page;
    for (const section of document.querySelectorAll("[data-holds]")) section.hidden = section.dataset.holds !== page;
    for (const tab of document.querySelectorAll(".page-tab")) tab.ariaCurrent = tab.dataset.page === page ? "page" : null;
  }

  const forget = () => Object.keys(states).forEach((name) => (states[name] = {}));

  glassgraph.address = { read, write, move, forget, page: () => page, state: (of = page) => ({ ...states[of] }) };
})((window.glassgraph ??= {}));
