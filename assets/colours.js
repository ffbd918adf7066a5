// Colour scales and their legend. Few steps paint faster than a smooth ramp, and are easier to match by eye.
(function (glassgraph) {
  // Blue against red, and a ramp of lightness: both survive every common form of colour blindness.
  const SIGNED = ["#3276b5", "#64a5d2", "#a3cbe4", "#d4e6f2", "#f3f3f1", "#fbdfcd", "#f6b493", "#e77f62", "#cf4038"];
  const UNSIGNED = ["#f3f3f1", "#fdf0cd", "#fde3a4", "#fdd07a", "#fcb754", "#f69b38", "#ea7e26", "#d9621a", "#c2490f"];
  const UNSCORED = "#ffffff";

  function shade(score, limit, { signed, power }) {
    if (score === null) return { colour: UNSCORED, strength: 0 };
    const strength = limit > 0 ? (Math.abs(score) / limit) ** (1 / power) : 0;
    const colour = signed
      ? SIGNED[4 + Math.sign(score) * Math.round(4 * strength)]
      : UNSIGNED[Math.round(8 * strength)];
    const dark = [SIGNED[0], SIGNED[8], UNSIGNED[7], UNSIGNED[8]].includes(colour);
    return { colour, strength, faint: colour === UNSIGNED[0], dark };
  }

  function number(value) {
    const size = Math.abs(value);
    const text = size !== 0 && (size < 1e-3 || size >= 1e5) ? value.toExponential(1) : String(+value.toPrecision(3));
    return text.replaceAll("-", "−");
  }

  // Text goes in as text, never as markup.
  function element(className, ...children) {
    const made = document.createElement("div");
    made.className = className;
    made.append(...children);
    return made;
  }

  function legend(heat, nouns) {
    const steps = (heat.signed ? SIGNED : UNSIGNED).map((colour) => {
      const step = element("legend-step");
      step.style.background = colour;
      return step;
    });
    const places = heat.signed ? [-1, -0.5, 0, 0.5, 1] : [0, 0.25, 0.5, 0.75, 1];
    const shares = places.map((place) => Math.sign(place) * Math.abs(place) ** heat.power);
    const ticks = (noun, scores) =>
      scores
        ? [element("legend-noun", noun), element("legend-ticks", ...shares.map((s) => element("", number(s * scores.limit))))]
        : [];
    if (!heat.nodes && !heat.edges) return [];
    return [
      ...ticks(nouns[0], heat.nodes),
      element("legend-noun"),
      element("legend-ramp", ...steps),
      ...ticks(nouns[1], heat.edges),
    ];
  }

  Object.assign(glassgraph, { shade, number, element, legend });
})((window.glassgraph ??= {}));
