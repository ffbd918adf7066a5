// Chooses which nodes get a label, and on which side: the strongest first, and never over a node or a label.
(function (glassgraph) {
  const MOST_LABELS = 12;
  const SIDES = [[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]];
  const LETTER_WIDTH = 0.54;

  const overlap = (a, b) => Math.abs(a.x - b.x) < (a.w + b.w) / 2 && Math.abs(a.y - b.y) < (a.h + b.h) / 2;

  glassgraph.placeLabels = function (marks, font, { left, right }) {
    const taken = marks.map(({ x, y, size }) => ({ x, y, w: 0.8 * size, h: 0.8 * size }));
    const chosen = new Map();
    const ranked = [...marks].sort((a, b) => b.focus - a.focus || b.rank - a.rank);
    for (const mark of ranked.slice(0, MOST_LABELS)) {
      const [w, h] = [mark.label.length * font * LETTER_WIDTH, font * 1.1];
      const boxes = SIDES.map(([across, down]) => ({
        x: mark.x + (across * (mark.size + w)) / 2,
        y: mark.y + (down * (mark.size + h)) / 2,
        w, h, across, down,
      }));
      const fits = (box) => box.x - w / 2 > left && box.x + w / 2 < right && !taken.some((other) => overlap(box, other));
      const box = boxes.find(fits) ?? (mark.focus && boxes[0]);
      if (!box) continue;
      taken.push(box);
      chosen.set(mark, box);
    }
    return marks.map((mark) => {
      const { across = 0, down = 0 } = chosen.get(mark) ?? {};
      const gap = across && down ? -2 : 3;
      return {
        label: chosen.has(mark) ? mark.label : "",
        halign: ["left", "center", "right"][across + 1],
        valign: ["top", "center", "bottom"][down + 1],
        gapX: gap * across,
        gapY: gap * down,
      };
    });
  };
})((window.glassgraph ??= {}));
