// Turns one pane of a scene into Cytoscape's elements.
(function (glassgraph) {
  const SHAPES = ["ellipse", "round-rectangle", "diamond", "triangle", "hexagon", "pentagon"];
  const FONT_PIXELS = 11;
  const KEPT = 0.5;

  const endsOf = (edge) => `${edge.source}-${edge.target}`;
  const edgeId = (edge) => (edge.column === null ? endsOf(edge) : `${endsOf(edge)}-${edge.column}`);

  // Each item's score, colour and strength. Past the `top` strongest, an item is coloured as if it scored nothing.
  function shades(count, scores, colours, signed, top, unscored) {
    const neutral = signed ? 4 : 0;
    const size = (at) => Math.abs(scores.values[at] ?? 0);
    const leaders = scores && top ? new Set([...scores.values.keys()].sort((a, b) => size(b) - size(a)).slice(0, top)) : null;
    return Array.from({ length: count }, (_, at) => {
      const score = scores?.values[at] ?? null;
      if (score === null) return { score, colour: unscored, strength: 0, faint: true, parts: {} };
      const shown = !leaders || leaders.has(at);
      const step = shown ? scores.steps[at] : neutral;
      const parts = Object.fromEntries(Object.entries(scores.parts).map(([name, values]) => [name, values[at]]));
      return { score, parts, colour: colours[step], strength: shown * scores.strengths[at], faint: step === neutral };
    });
  }

  // The flags that are on, such as "sick", after the pane's edits.
  function flagsOf(node, drawing, edited) {
    return drawing.flags.map((flag, at) => (edited?.values[`${node.id},${flag.feature}`] ?? +node.flags[at]) > KEPT);
  }

  glassgraph.edgeScores = (heat, layer) => heat?.layers[layer - 1] ?? heat?.edges;

  // Bands on every bond would hide a molecule's contours, so they wait until they are asked for.
  glassgraph.showsEdges = ({ contours }, look) => Boolean(!contours.length || look.bonds || look.layer);

  glassgraph.elements = function ({ content, drawing, colours, look, zoom, sides }) {
    const { heat, edited } = content;
    const [ink, paper, grey, rim, accent] = ["ink", "paper", "faint", "rim", "accent"].map(glassgraph.theme.colour);
    const kind = drawing.molecule ? "molecule" : "network";
    const nodeShades = shades(drawing.nodes.length, heat?.nodes, colours, heat?.signed, look.top, paper);
    const edgeShades = shades(drawing.edges.length, glassgraph.edgeScores(heat, look.layer), colours, heat?.signed, look.top, grey);
    if (!glassgraph.showsEdges(content, look)) edgeShades.forEach((shade) => (shade.faint = true));
    // Marks shrink more slowly than the picture, so that a wide field stays legible.
    const scale = drawing.molecule ? 1 : Math.max(1, zoom ** -0.45);
    const strongest = new Map();
    drawing.edges.forEach(({ source, target }, at) => {
      for (const end of [source, target]) strongest.set(end, Math.max(strongest.get(end) ?? 0, edgeShades[at].strength));
    });
    const marks = drawing.nodes.map((node, at) => {
      const { strength } = nodeShades[at];
      const flags = flagsOf(node, drawing, edited);
      const names = drawing.flags.filter((_, which) => flags[which]).map((flag) => flag.name);
      const rank = heat?.nodes ? strength : (strongest.get(node.id) ?? 0);
      return { ...node, flags, label: [node.label, ...names].join(" "), rank, size: scale * (node.focus ? 32 : 19 + 9 * strength) };
    });
    const labels = drawing.molecule ? marks.map(({ label }) => ({ label })) : glassgraph.placeLabels(marks, FONT_PIXELS / zoom, sides);
    const removed = new Set(edited?.removed);
    const cut = new Set(edited?.cut.map((pair) => pair.join("-")));
    const gone = (edge) => removed.has(edge.source) || removed.has(edge.target) || cut.has(endsOf(edge)) || cut.has(`${edge.target}-${edge.source}`) * !drawing.directed;
    const classes = (tests) => [kind, ...Object.keys(tests).filter((name) => tests[name])].join(" ");

    const nodes = drawing.nodes.map((node, at) => ({
      classes: classes({
        focus: node.focus,
        gone: removed.has(node.id),
        grouped: content.grouped && look.group.includes(node.id),
        bare: drawing.molecule && (nodeShades[at].faint || (content.contours.length && !look.top)),
      }),
      position: { x: node.x, y: node.y },
      data: {
        ...nodeShades[at],
        ...labels[at],
        id: String(node.id),
        node,
        flags: marks[at].flags,
        shape: SHAPES[node.type % SHAPES.length],
        size: marks[at].size,
        font: FONT_PIXELS / zoom,
        ink,
        paper,
        rim,
        accent,
      },
    }));
    const edges = drawing.edges.flatMap((edge, at) => {
      const shade = edgeShades[at];
      // An edit added it, or made the model build it.
      if (edge.added && !edited) return [];
      const way = (name) => heat?.gated && !shade.faint && shade.parts[name] > KEPT;
      const data = { ...shade, id: edgeId(edge), source: String(edge.source), target: String(edge.target), edge, ink, paper, rim, accent };
      return {
        classes: classes({
          faint: shade.faint,
          focus: edge.focus,
          curved: drawing.directed || edge.source === edge.target,
          gone: gone(edge),
          added: edge.added,
          unbonded: edge.unbonded,
          forward: way("forward"),
          backward: way("backward"),
        }),
        data: { ...data, colour: shade.faint ? grey : shade.colour, size: scale * (shade.faint ? 1.3 : 1.6 + (heat?.gated ? 2 : 5) * shade.strength) },
      };
    });
    const strokes = drawing.strokes.map((stroke, at) => {
      const [x1, y1, x2, y2] = stroke.points;
      const ends = { source: String(stroke.source), target: String(stroke.target) };
      return { classes: gone(stroke) ? "stroke gone" : "stroke", data: { id: `stroke-${at}`, ...ends, from: `${x1}px ${y1}px`, to: `${x2}px ${y2}px`, ink, rim } };
    });
    const [source, target] = drawing.nodes.filter((node) => node.focus).map((node) => String(node.id));
    const link = target && !drawing.edges.some((edge) => edge.focus) ? [{ classes: "link", data: { id: "link", source, target, ink } }] : [];
    return [...nodes, ...edges, ...strokes, ...link];
  };
})((window.glassgraph ??= {}));
