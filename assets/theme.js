// Light or dark: the user's last choice, or else the system's. The colours themselves are in theme.css.
(function (glassgraph) {
  const KEY = "glassgraph-theme";
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;

  // A browser may forbid storage to a page in a frame, as in a notebook.
  function storage(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  let chosen = storage((kept) => kept.getItem(KEY));
  const name = () => (["light", "dark"].includes(chosen) ? chosen : system.matches ? "dark" : "light");

  function apply() {
    root.dataset.theme = name();
    window.dash_clientside.set_props("provider", { forceColorScheme: name() });
    document.dispatchEvent(new Event("themechange"));
  }

  function toggle() {
    chosen = name() === "dark" ? "light" : "dark";
    storage((kept) => kept.setItem(KEY, chosen));
    apply();
  }

  root.dataset.theme = name();
  system.addEventListener("change", apply);
  glassgraph.theme = { name, apply, toggle, colour: (token) => getComputedStyle(root).getPropertyValue(`--${token}`).trim() };
})((window.glassgraph ??= {}));
