// Colours, numbers and the legend. The server has turned each score into a step of a palette.
(function (glassgraph) {
  function number(value, digits = 3) {
    const size = Math.abs(value);
    const plain = size === 0 || (size >= 1e-3 && size < 1e5);
    return (plain ? String(+value.toPrecision(digits)) : value.toExponential(digits - 2)).replaceAll("-", "−");
  }

  // Text goes in as text, never as markup.
  function element(className, ...children) {
    const made = document.createElement("div");
    made.className = className;
    made.append(...children);
    return made;
  }

  function button(label, onclick, className = "quiet") {
    return Object.assign(document.createElement("button"), { textContent: label, className, onclick });
  }

  function shape(tag, attributes) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  }

  const palette = (scene, heat) => scene.palettes[glassgraph.theme.name()][heat?.signed ? "signed" : "unsigned"];

  function legend(colours, rows) {
    const steps = colours.map((colour) => {
      const step = element("legend-step");
      step.style.background = colour;
      return step;
    });
    const [above, below] = rows.map(([noun, scores]) =>
      scores ? [element("legend-noun", noun), element("legend-ticks", ...scores.ticks.map((tick) => element("", number(tick))))] : [],
    );
    return above.length || below.length ? [...above, element("legend-noun"), element("legend-ramp", ...steps), ...below] : [];
  }

  function swatches(entries) {
    return entries.map(([words, colour]) => {
      const swatch = element("swatch");
      swatch.style.background = colour;
      return element("row", swatch, words);
    });
  }

  Object.assign(glassgraph, { swatches, number, element, button, shape, palette, legend });
})((window.glassgraph ??= {}));
