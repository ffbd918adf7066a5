// Paints a scene into the panes. It works on the Cytoscape instances themselves: a trip through React for
// every element would cost more than the explanation does.
(function (glassgraph) {
  const SHAPES = ["ellipse", "round-rectangle", "diamond", "triangle", "hexagon", "pentagon"];
  const SHAPE_SIGNS = ["●", "■", "◆", "▲", "⬢", "⬟"];
  const MARGIN = 26;
  const MOST_STRETCH = 1.35;
  const FONT_PIXELS = 11;

  let scene = null;
  let shown = [];
  let linking = false;

  const part = (pane, name) => pane.root.querySelector(`.pane-${name}`);
  const edgeId = (edge) => `${edge.source}-${edge.target}`;
  const allPanes = () =>
    [...document.querySelectorAll(".pane")].map((root) => ({ root, cy: root.querySelector(".pane-graph")?._cyreg?.cy }));

  function adopt(pane) {
    const { cy } = pane;
    if (cy.scratch("adopted")) return;
    cy.scratch("adopted", true);
    // The Dash wrapper reports each of these to React, which then compares every element.
    cy.removeListener("add remove tap mouseover mouseout viewport resize");
    cy.on("tap", "node", (event) => tapped(event.target.data("node"), event.originalEvent));
    cy.on("mouseover", "node, edge", (event) => hover(event.target));
    cy.on("mouseout", "node, edge", () => hover(null));
    cy.on("viewport", () => linking || look({ zoom: cy.zoom(), pan: cy.pan() }));
    // Cytoscape remembers where its box is, and misses clicks once something above has moved it.
    cy.container().addEventListener("pointerenter", () => cy.renderer().invalidateContainerClientCoordsCache());
    cy.container().addEventListener("pointerleave", () => hover(null));
    new ResizeObserver(() => cy.container().clientWidth && measure(pane) && fit()).observe(cy.container());
  }

  function tapped(node, event) {
    if (node.opens === null || event.shiftKey) glassgraph.inspect(node.id);
    else glassgraph.change({ index: node.opens });
  }

  // Tells Cytoscape of a new size, and says whether there was one.
  function measure({ cy }) {
    const size = `${cy.container().clientWidth} ${cy.container().clientHeight}`;
    if (size === cy.scratch("size")) return false;
    cy.scratch("size", size);
    cy.resize();
    return true;
  }

  function look({ zoom, pan }) {
    linking = true;
    shown.forEach(({ cy }) => cy.viewport({ zoom, pan: { ...pan } }));
    linking = false;
    hover(null);
  }

  function spans({ nodes }) {
    return ["x", "y"].map((axis) => {
      const [low, high] = [Math.min, Math.max].map((end) => end(...nodes.map((node) => node[axis])));
      return { middle: (low + high) / 2, size: high - low };
    });
  }

  // A network's distances mean little, so it may lean towards the pane's shape. A molecule's angles may not.
  function stretched(drawing, cy) {
    const [x, y] = spans(drawing);
    if (drawing.molecule || !x.size || !y.size) return drawing;
    const wider = (cy.width() - MARGIN) / cy.height() / (x.size / y.size);
    const [across, down] = [wider, 1 / wider].map((factor) => Math.min(Math.max(factor, 1), MOST_STRETCH));
    return { ...drawing, nodes: drawing.nodes.map((node) => ({ ...node, x: node.x * across, y: node.y * down })) };
  }

  function wholeView() {
    const { cy } = shown[0];
    const [x, y] = spans(scene.drawing);
    const room = (pixels, size) => Math.max(pixels - 2 * MARGIN, MARGIN) / (size + 16);
    const zoom = Math.min(scene.drawing.molecule ? 1.6 : 1.3, room(cy.width() - MARGIN, x.size), room(cy.height(), y.size));
    return { zoom, pan: { x: cy.width() / 2 - x.middle * zoom, y: cy.height() / 2 - y.middle * zoom } };
  }

  function fit() {
    if (scene) look(wholeView());
  }

  // The ring and the readout lie above the canvas, so hovering repaints nothing.
  function hover(target) {
    for (const pane of shown) {
      const twin = target && pane.cy.$id(target.id());
      pane.root.classList.toggle("hovering", Boolean(twin?.length));
      if (!twin?.length) continue;
      const { x, y } = twin.isNode() ? twin.renderedPosition() : twin.renderedMidpoint();
      const size = twin.isNode() ? twin.renderedOuterWidth() + 8 : 12;
      part(pane, "ring").style.cssText = `left:${x}px;top:${y}px;width:${size}px;height:${size}px`;
      const { title, note } = twin.data("node") ?? twin.data("edge");
      const { score, remark } = twin.data();
      part(pane, "readout").replaceChildren(
        glassgraph.element("readout-title", title),
        glassgraph.element("readout-score", score === null ? "no score" : glassgraph.number(score)),
        glassgraph.element("readout-note", [remark, note].filter(Boolean).join(" · ")),
      );
    }
  }

  function trace(walk) {
    for (const { cy } of shown) {
      cy.batch(() => {
        cy.elements(".traced, .dimmed").removeClass("traced dimmed");
        if (!walk) return;
        const steps = walk.slice(1).map((node, at) => {
          const forwards = cy.$id(`${walk[at]}-${node}`);
          return forwards.length || scene.drawing.directed ? forwards : cy.$id(`${node}-${walk[at]}`);
        });
        const path = [...walk.map((node) => cy.$id(String(node))), ...steps].reduce((all, one) => all.union(one));
        path.addClass("traced");
        cy.elements().difference(path).not(".stroke").addClass("dimmed");
      });
    }
  }

  function shading(heat, kind, at) {
    const scores = heat?.[kind];
    const score = scores ? scores.values[at] : null;
    return { score, remark: scores?.remarks[at] ?? "", ...glassgraph.shade(score, scores?.limit, heat ?? {}) };
  }

  function elements(drawing, heat, { zoom, pan }) {
    const kind = drawing.molecule ? "molecule" : "network";
    const shades = drawing.nodes.map((_, at) => shading(heat, "nodes", at));
    // Marks shrink more slowly than the picture, so that a wide field stays legible.
    const scale = drawing.molecule ? 1 : Math.max(1, zoom ** -0.45);
    const edgeShades = drawing.edges.map((_, at) => shading(heat, "edges", at));
    const strongestEdge = ({ id }) =>
      Math.max(0, ...drawing.edges.map((edge, at) => (edge.source === id || edge.target === id) * edgeShades[at].strength));
    const marks = drawing.nodes.map((node, at) => {
      const { strength } = shades[at];
      return { ...node, rank: heat?.nodes ? strength : strongestEdge(node), size: scale * (node.focus ? 32 : 19 + 9 * strength) };
    });
    const sides = { left: -pan.x / zoom, right: (shown[0].cy.width() - pan.x) / zoom };
    const labels = drawing.molecule
      ? marks.map(({ label }) => ({ label }))
      : glassgraph.placeLabels(marks, FONT_PIXELS / zoom, sides);
    const nodes = drawing.nodes.map((node, at) => {
      return {
        classes: `${kind}${node.focus ? " focus" : ""}${shades[at].dark ? " dark" : ""}`,
        position: { x: node.x, y: node.y },
        data: {
          ...shades[at],
          id: String(node.id),
          node,
          ...labels[at],
          shape: SHAPES[node.type % SHAPES.length],
          size: marks[at].size,
          font: FONT_PIXELS / zoom,
        },
      };
    });
    const edges = drawing.edges.map((edge, at) => {
      const shade = edgeShades[at];
      const faint = shade.score === null || shade.faint;
      const curved = drawing.directed || edge.source === edge.target;
      return {
        classes: `${kind}${faint ? " faint" : ""}${curved ? " curved" : ""}`,
        data: {
          ...shade,
          id: edgeId(edge),
          source: String(edge.source),
          target: String(edge.target),
          edge,
          size: scale * (faint ? 1.3 : 1.6 + 5 * shade.strength),
        },
      };
    });
    const strokes = drawing.strokes.map(({ source, target, points: [x1, y1, x2, y2] }, at) => ({
      classes: "stroke",
      data: { id: `stroke-${at}`, source: String(source), target: String(target), from: `${x1}px ${y1}px`, to: `${x2}px ${y2}px` },
    }));
    const [source, target] = drawing.nodes.filter((node) => node.focus).map((node) => String(node.id));
    const link = target ? [{ classes: "link", data: { id: "link", source, target } }] : [];
    return [...nodes, ...edges, ...strokes, ...link];
  }

  function describe(pane, content, drawing) {
    pane.root.dataset.method = content.method;
    pane.root.dataset.state = content.state;
    part(pane, "title").textContent = content.title;
    part(pane, "changed").textContent = content.changed;
    part(pane, "message").textContent = content.message ?? "";
    part(pane, "bar").style.width = `${100 * content.fraction}%`;
    part(pane, "meaning").textContent = content.meaning;
    part(pane, "facts").replaceChildren(...(content.heat?.facts ?? []).map((fact) => glassgraph.element("fact", fact)));
    const nouns = drawing.molecule ? ["atoms", "bonds"] : ["nodes", "edges"];
    part(pane, "legend").replaceChildren(...(content.heat ? glassgraph.legend(content.heat, nouns) : []));
  }

  function caption({ nodes, types, hidden_nodes, hidden_edges }) {
    const keys = types.map((type, at) => `${SHAPE_SIGNS[at % SHAPE_SIGNS.length]} ${type}`);
    if (nodes.some((node) => node.focus)) keys.push("◉ explained");
    if (hidden_nodes) keys.push(`The ${nodes.length} most relevant nodes; ${hidden_nodes} hidden`);
    else if (hidden_edges) keys.push(`${hidden_edges} weak edges hidden`);
    document.getElementById("drawing-key").replaceChildren(...keys.map((key) => glassgraph.element("", key)));
  }

  const places = (drawing) => JSON.stringify(drawing.nodes.map(({ id, x, y }) => [id, x, y]));

  function paint(next) {
    const before = scene && places(scene.drawing);
    const panes = allPanes();
    scene = next;
    shown = panes.slice(0, scene.panes.length);
    document.getElementById("panes").dataset.count = shown.length;
    shown.forEach((pane, at) => describe(pane, scene.panes[at], scene.drawing));
    caption(scene.drawing);
    shown.forEach(adopt);
    const resized = shown.map(measure).includes(true);
    scene = { ...scene, drawing: stretched(scene.drawing, shown[0].cy) };
    const view = wholeView();
    shown.forEach(({ cy }, at) => {
      const content = elements(scene.drawing, scene.panes[at].heat, view);
      // While one pane waits for a slow method, the finished ones are left alone.
      const signature = JSON.stringify(content);
      if (signature === cy.scratch("content")) return;
      cy.scratch("content", signature);
      cy.batch(() => {
        cy.elements().remove();
        cy.add(content);
      });
    });
    if (resized || before !== places(scene.drawing)) look(view);
    else hover(null);
  }

  Object.assign(glassgraph, { paint, fit, trace, mounted: () => allPanes().every((pane) => pane.cy) });
})((window.glassgraph ??= {}));
