// The browser's half of components/find.py. The maps are plain canvases, which take 20,000 points with ease.
(function (glassgraph) {
  const MARGIN = 10;
  const REACH = 9; // Pixels within which the pointer is on a point.
  const MOST_CORNERS = 40;
  const EDGES_AFTER_MS = 120;
  const CONTROLS = ["search", "contains", "split", "outcome"];

  let points = null;
  let chosen = null;
  const maps = new Map();
  const values = {}; // Of the filters' fields.

  const refine = (state) => glassgraph.go({ state: { start: null, ...state } });

  function makeMap(name) {
    const card = document.getElementById(`map-${name}`);
    const host = card.querySelector(".map");
    const [lines, dots] = [0, 1].map(() => document.createElement("canvas"));
    const map = { name, card, host, lines, dots, ring: glassgraph.element("map-ring"), tip: glassgraph.element("map-tip") };
    host.append(lines, dots, map.ring, map.tip);
    const pointer = (event) => [event.clientX - host.getBoundingClientRect().x, event.clientY - host.getBoundingClientRect().y];
    host.addEventListener("pointermove", (event) => event.buttons || point(nearest(map, pointer(event)), map));
    host.addEventListener("pointerleave", () => point(-1));
    host.addEventListener("pointerdown", (event) => event.button || glassgraph.lasso(host, event, (trail) => released(map, trail)));
    host.addEventListener("wheel", (event) => (event.preventDefault(), zoom(map, pointer(event), 1.002 ** -event.deltaY)));
    new ResizeObserver(() => map.data && draw(map, true)).observe(host);
    maps.set(name, map);
    return map;
  }

  // From a place on the map to a pixel: x * scale + left.
  function frame({ host, magnified, shift }) {
    const [width, height] = [host.clientWidth, host.clientHeight];
    const side = Math.min(width, height) - 2 * MARGIN;
    const [left, top] = [width, height].map((size, axis) => ((size - side) / 2) * magnified + shift[axis]);
    return { width, height, left, top, scale: (side / points.side) * magnified };
  }

  function pixel(map, row, { left, top, scale } = frame(map)) {
    const { places } = map.data;
    return places[2 * row] < 0 ? [NaN, NaN] : [places[2 * row] * scale + left, places[2 * row + 1] * scale + top];
  }

  function cleared(canvas, { width, height }) {
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    return pen;
  }

  const isChosen = (row) => chosen?.case !== points.case || chosen.rows[row] === "1";

  function drawLines(map, box) {
    const pen = cleared(map.lines, box);
    const { edges } = map.data;
    Object.assign(pen, { strokeStyle: glassgraph.theme.colour("rim"), globalAlpha: Math.min(0.6, 12 / Math.sqrt(edges.length + 1)), lineWidth: 1 / devicePixelRatio });
    const line = (from, to) => (pen.beginPath(), pen.moveTo(...from), pen.lineTo(...to), pen.stroke());
    for (let at = 0; at < edges.length; at += 2) line(pixel(map, edges[at], box), pixel(map, edges[at + 1], box));
    if (map.name !== "parity") return;
    const [left, top, side] = [box.left, box.top, points.side * box.scale];
    pen.strokeRect(left, top, side, side);
    line([left, top + side], [left + side, top]);
    Object.assign(pen, { globalAlpha: 1, fillStyle: glassgraph.theme.colour("muted"), font: "11px sans-serif" });
    pen.fillText("↑ predicted", left + 5, top + 14);
    pen.fillText("true →", left + side - 38, top + side - 6);
  }

  function draw(map, moved) {
    const box = frame(map);
    if (!box.width) return;
    const pen = cleared(map.dots, box);
    const rows = [...points.indices.keys()];
    const size = (count) => Math.min(Math.max((140 * map.magnified ** 0.6) / Math.sqrt(count), 1.6), 8);
    const plot = (some, colour, width) => {
      pen.fillStyle = colour;
      for (const row of some) {
        const [x, y] = pixel(map, row, box);
        if (width < 3) pen.fillRect(x - width / 2, y - width / 2, width, width);
        else pen.beginPath(), pen.arc(x, y, width / 2, 0, 7), pen.fill();
      }
    };
    const inside = rows.filter(isChosen);
    plot(rows.filter((row) => !isChosen(row)), glassgraph.theme.colour("line"), size(rows.length));
    const width = Math.min(size(inside.length), 1.7 * size(rows.length));
    points.key.forEach(([, colour], shade) => plot(inside.filter((row) => points.shades[row] === shade), colour, width));
    if (!moved) return;
    // Edges cost more than points, so they wait until a zoom has come to rest.
    cleared(map.lines, box);
    clearTimeout(map.timer);
    map.timer = setTimeout(() => map.data && drawLines(map, frame(map)), EDGES_AFTER_MS);
  }

  function zoom(map, around, factor) {
    const magnified = Math.min(Math.max(map.magnified * factor, 1), 40);
    const sizes = [map.host.clientWidth, map.host.clientHeight];
    const shifted = around.map((at, axis) => at - ((at - map.shift[axis]) * magnified) / map.magnified);
    Object.assign(map, { magnified, shift: shifted.map((shift, axis) => Math.min(Math.max(shift, sizes[axis] * (1 - magnified)), 0)) });
    cancelAnimationFrame(map.pending);
    map.pending = requestAnimationFrame(() => (draw(map, true), point(-1)));
  }

  // A chosen point wins over one that is only nearer.
  function nearest(map, [x, y]) {
    const box = frame(map);
    let [best, least] = [-1, Infinity];
    for (let row = 0; row < points.indices.length; row++) {
      const [across, down] = pixel(map, row, box);
      const distance = Math.hypot(across - x, down - y);
      const cost = distance + REACH * !isChosen(row);
      if (distance < REACH && cost < least) [best, least] = [row, cost];
    }
    return best;
  }

  // Marks one row on every map and in the table.
  function point(row, under) {
    for (const map of maps.values()) {
      const [x, y] = row >= 0 && map.data ? pixel(map, row) : [NaN, NaN];
      map.ring.style.cssText = Number.isNaN(x) ? "" : `display:block;left:${x}px;top:${y}px`;
      const words = map === under && row >= 0 ? [points.names[row], points.indices[row], points.key[points.shades[row]][0]] : [];
      map.tip.textContent = words.filter(Boolean).join(" · ");
    }
    for (const line of document.querySelectorAll("[data-row]")) line.classList.toggle("pointed", row >= 0 && +line.dataset.row === row);
  }

  function released(map, trail) {
    const [x, y] = trail[0];
    if (trail.every(([across, down]) => Math.hypot(across - x, down - y) < REACH)) {
      const row = nearest(map, trail[0]);
      if (row >= 0) glassgraph.go({ page: "explain", index: points.indices[row], target: points.target, versus: null });
    } else if (trail.length > 2) {
      const { left, top, scale } = frame(map);
      const corners = trail.filter((_, at) => at % Math.ceil(trail.length / MOST_CORNERS) === 0);
      refine({ region: [map.name, ...corners.flatMap(([across, down]) => [(across - left) / scale, (down - top) / scale]).map(Math.round)] });
    }
  }

  function drawMaps(newPoints, newChosen) {
    const fresh = newPoints !== points;
    [points, chosen] = [newPoints, newChosen];
    for (const card of document.querySelectorAll(".card:has(.map)")) {
      const name = card.id.replace("map-", "");
      const map = maps.get(name) ?? makeMap(name);
      if (fresh) Object.assign(map, { data: points?.maps[name], magnified: 1, shift: [0, 0] });
      card.hidden = !map.data;
      if (!map.data) continue;
      card.querySelector(".map-note").textContent = map.data.note;
      draw(map, fresh);
    }
    document.getElementById("find-key").replaceChildren(...(points ? ["Predicted:", ...glassgraph.swatches(points.key)] : []));
  }

  // The fields follow the address, and the maps the case and its chosen label or output.
  function arrive(shown, drawnCase, drawnColumn) {
    const setProps = window.dash_clientside.set_props;
    for (const name of CONTROLS) {
      const value = shown.state[name] ?? "";
      if (value !== (values[name] ?? "")) setProps(`find-${name}`, { value: value || (["search", "contains"].includes(name) ? "" : null) });
      values[name] = value;
    }
    const column = shown.view.target ?? null;
    if (column !== (drawnColumn ?? null)) setProps("find-column", { data: column });
    if (shown.case === drawnCase) return;
    setProps("find-points", { data: null });
    setProps("find-case", { data: shown.case });
  }

  function filter(...given) {
    const changed = CONTROLS.filter((name, at) => (given[at] ?? "") !== (values[name] ?? ""));
    changed.forEach((name) => (values[name] = given[CONTROLS.indexOf(name)] ?? ""));
    if (changed.length) refine(Object.fromEntries(changed.map((name) => [name, values[name]])));
  }

  for (const type of ["mouseover", "focusin"]) {
    document.addEventListener(type, (event) => {
      if (points && event.target.closest?.("#find-table")) point(Number(event.target.closest("[data-row]")?.dataset.row ?? -1));
    });
  }
  document.addEventListener("themechange", () => maps.forEach((map) => map.data && draw(map, true)));

  glassgraph.mapPixel = (name, index) => pixel(maps.get(name), points.indices.indexOf(index));
  Object.assign(((window.dash_clientside ??= {}).glassgraph ??= {}), { drawMaps, arrive, filter });
})((window.glassgraph ??= {}));
