// The browser's half of `chart` in components/figures.py.
((window.dash_clientside ??= {}).glassgraph ??= {}).drawChart = function (figure, place) {
  const id = place.replace(/-place$/, "");
  if (document.getElementById(id)) return void window.dash_clientside.set_props(id, { figure });
  const props = { id, figure, config: { displayModeBar: false }, responsive: true, style: { height: "100%" } };
  window.dash_clientside.set_props(place, { children: { namespace: "dash_core_components", type: "Graph", props } });
};
