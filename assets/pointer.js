// What the pointer and the keyboard do in a pane: read, explain, trace, lasso and edit.
(function (glassgraph) {
  const EXACT_DIGITS = 5;
  let joining = null; // The node from which an edge is being added.

  // The same item in another pane, which may show another molecule.
  function twinOf(target, pane) {
    const node = (end) => pane.cy.nodes().filter((other) => other.data("node").twin === end.data("node").twin);
    if (target.isNode()) return node(target);
    const edges = node(target.source())[pane.drawing.directed ? "edgesTo" : "edgesWith"](node(target.target())).filter("[edge]");
    return edges.filter((other) => other.data("edge").column === target.data("edge").column);
  }

  function partsOf(item) {
    const [from, to] = item.isEdge() ? [item.source(), item.target()].map((end) => end.data("node").short) : [];
    const names = { forward: `${from} → ${to}`, backward: `${to} → ${from}` };
    const known = Object.entries(item.data("parts")).filter(([, value]) => value !== null);
    return known.flatMap(([name, value]) => [
      glassgraph.element("readout-part clip", names[name] ?? name),
      glassgraph.element("readout-part number", glassgraph.number(value, EXACT_DIGITS)),
    ]);
  }

  // The ring and the readout lie above the canvas, so hovering repaints nothing.
  function hover(target) {
    for (const pane of glassgraph.panes()) {
      const twin = target && twinOf(target, pane)[0];
      pane.root.classList.toggle("hovering", Boolean(twin));
      if (!twin) continue;
      const { x, y } = twin.isNode() ? twin.renderedPosition() : twin.renderedMidpoint();
      const size = twin.isNode() ? twin.renderedOuterWidth() + 8 : 12;
      glassgraph.part(pane, "ring").style.cssText = `left:${x}px;top:${y}px;width:${size}px;height:${size}px`;
      const { title, note } = twin.data("node") ?? twin.data("edge");
      const score = twin.data("score");
      const words = twin.hasClass("gone") ? "removed" : score === null ? "no score" : glassgraph.number(score, EXACT_DIGITS);
      glassgraph.part(pane, "readout").replaceChildren(
        glassgraph.element("readout-title", title),
        glassgraph.element("readout-score", words),
        ...partsOf(twin),
        glassgraph.element("readout-note", note),
      );
    }
  }

  // Lights up a walk in every pane that shows the view's own example.
  function trace(walk) {
    for (const { cy, drawing, content } of glassgraph.panes()) {
      cy.batch(() => {
        cy.elements(".traced, .dimmed").removeClass("traced dimmed");
        if (!walk || !content.grouped) return;
        const between = (from, to) => cy.edges(`[edge][source="${from}"][target="${to}"]`);
        const steps = walk.slice(1).map((node, at) => {
          const forwards = between(walk[at], node);
          return forwards.length || drawing.directed ? forwards : between(node, walk[at]);
        });
        const path = [...walk.map((node) => cy.$id(String(node))), ...steps].reduce((all, one) => all.union(one));
        path.addClass("traced");
        cy.elements().difference(path).not(".stroke").addClass("dimmed");
      });
    }
  }

  function tapped(pane, target, inspecting) {
    const node = target.data("node");
    if (joining !== null) {
      glassgraph.edit(`join:${joining},${node.id}`);
      return join(null);
    }
    if (node.opens === null || inspecting) return pane.content.grouped && glassgraph.inspect(node.id);
    explain(pane, node.opens);
  }

  function explain(pane, index) {
    if (index === null) return;
    if (pane.content.pinned) glassgraph.changePane(pane.content.entry, { index });
    else glassgraph.change({ index });
  }

  function join(node) {
    joining = node;
    document.getElementById("hint").textContent = node === null ? "" : "Click the node at the other end, or press Escape.";
  }

  function choices(pane, target) {
    const { content, drawing } = pane;
    const edit = (text) => () => glassgraph.edit(text);
    const editable = content.editable && !target.hasClass("gone");
    if (target.isEdge()) {
      const { opens, source, target: destination } = target.data("edge");
      // An edit names an edge by its ends, so it would take the explained edge along with its parallels.
      const stays = target.parallelEdges().some((other) => other.hasClass("focus"));
      return [
        opens !== null && ["Explain this edge", () => explain(pane, opens)],
        editable && !stays && ["Remove this edge", edit(`cut:${source},${destination}`)],
      ].filter(Boolean);
    }
    const { node, flags } = target.data();
    const toggles = drawing.flags.map(({ name, feature, off }, at) => [
      `Make ${flags[at] ? "not " : ""}${name}`,
      edit(`set:${node.id},${feature},${flags[at] ? off : 1}`),
    ]);
    return [
      node.opens !== null && !node.focus && ["Explain this node", () => tapped(pane, target, false)],
      content.grouped && ["Show its top features", () => glassgraph.inspect(node.id)],
      content.grouped && [target.hasClass("grouped") ? "Take out of the group" : "Add to the group", () => glassgraph.toggleGrouped(node.id)],
      editable && !node.focus && ["Remove this node", edit(`remove:${node.id}`)],
      editable && ["Add an edge from here…", () => join(node.id)],
      ...(editable ? toggles : []),
    ].filter(Boolean);
  }

  function openMenu(pane, target) {
    const menu = document.getElementById("pane-menu");
    const items = choices(pane, target).map(([label, act]) => glassgraph.button(label, () => (menu.hidePopover(), act()), "menu-item"));
    if (!items.length) return;
    const box = pane.cy.container().getBoundingClientRect();
    const { x, y } = target.isNode() ? target.renderedPosition() : target.renderedMidpoint();
    menu.replaceChildren(glassgraph.element("menu-title clip", (target.data("node") ?? target.data("edge")).title), ...items);
    menu.popover = "auto";
    menu.showPopover();
    menu.style.left = `${Math.min(box.x + x + 8, innerWidth - menu.offsetWidth - 8)}px`;
    menu.style.top = `${Math.min(box.y + y + 8, innerHeight - menu.offsetHeight - 8)}px`;
    items[0].focus();
  }

  function pressed(pane, event) {
    const ranked = pane.cy.nodes().sort((a, b) => b.hasClass("focus") - a.hasClass("focus") || b.data("strength") - a.data("strength"));
    const at = ranked.toArray().findIndex((node) => node.id() === pane.cursor);
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (step) {
      const next = ranked[at < 0 ? 0 : (at + step + ranked.length) % ranked.length];
      pane.cursor = next.id();
      hover(next);
    } else if (at >= 0 && event.key === "Enter") tapped(pane, ranked[at], event.shiftKey);
    else if (at >= 0 && ["m", "M", "ContextMenu"].includes(event.key)) openMenu(pane, ranked[at]);
    else return;
    event.preventDefault();
  }

  // Draws the pointer's trail over `host`, and hands it over, in the host's pixels, when the button is released.
  function lasso(host, start, done) {
    const box = host.getBoundingClientRect();
    const [layer, trail] = [glassgraph.shape("svg", { class: "lasso" }), glassgraph.shape("polygon", {})];
    const points = [];
    const extend = (event) => {
      points.push([event.clientX - box.x, event.clientY - box.y]);
      trail.setAttribute("points", points.join(" "));
    };
    const listening = new AbortController();
    layer.append(trail);
    host.append(layer);
    extend(start);
    addEventListener("pointermove", extend, { signal: listening.signal });
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, () => (listening.abort(), layer.remove(), done(points)), { signal: listening.signal });
    }
  }

  function enclosed(pane, points) {
    const outline = new Path2D(`M${points.join(" ")}Z`);
    const canvas = document.createElement("canvas").getContext("2d");
    const inside = pane.cy.nodes().filter((node) => canvas.isPointInPath(outline, node.renderedPosition("x"), node.renderedPosition("y")));
    return inside.map((node) => Number(node.id()));
  }

  function armLasso(armed) {
    document.getElementById("panes").classList.toggle("lassoing", armed);
    document.querySelector('[data-action="lasso"]').ariaPressed = armed;
    document.getElementById("hint").textContent = armed ? "Draw a loop around some nodes." : "";
  }

  function listen(cy, root, pane) {
    const stage = glassgraph.part({ root }, "stage");
    cy.on("tap", "node", (event) => tapped(pane(), event.target, event.originalEvent.shiftKey));
    cy.on("tap", "edge[edge]", (event) => explain(pane(), event.target.data("edge").opens));
    // The release of the button would dismiss a menu that opened with it.
    cy.on("cxttap taphold", "node, edge", (event) => setTimeout(() => openMenu(pane(), event.target)));
    cy.on("mouseover", "node, edge", (event) => hover(event.target));
    cy.on("mouseout", "node, edge", () => hover(null));
    stage.addEventListener("contextmenu", (event) => event.preventDefault());
    stage.addEventListener("pointerleave", () => hover(null));
    stage.addEventListener("blur", () => hover(null));
    stage.addEventListener("keydown", (event) => event.target === stage && pressed(pane(), event));
    glassgraph.part({ root }, "cover").addEventListener("pointerdown", (event) =>
      lasso(stage, event, (points) => {
        armLasso(false);
        if (pane().content.grouped) glassgraph.change({ group: enclosed(pane(), points) });
      }),
    );
  }

  for (const [type, entering] of Object.entries({ mouseover: true, focusin: true, mouseout: false, focusout: false })) {
    document.addEventListener(type, (event) => {
      const row = event.target.closest?.("[data-walk]");
      if (row) trace(entering ? JSON.parse(row.dataset.walk) : null);
    });
  }
  document.addEventListener("keydown", (event) => event.key === "Escape" && (join(null), armLasso(false)));

  Object.assign(glassgraph, { hover, trace, listen, lasso });
  (glassgraph.actions ??= {}).lasso = (button) => armLasso(button.ariaPressed !== "true");
})((window.glassgraph ??= {}));
