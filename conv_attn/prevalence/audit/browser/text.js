// Draws the blocks of layout.py. A page's words reach the document only as text.
function add(parent, tag, className = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  if (className) child.className = className;
  child.textContent = text;
  return child;
}

// Returns the marks of each passage, best first.
function drawText(holder, blocks) {
  const drawn = document.createDocumentFragment(), passages = [];
  for (const [style, lines] of blocks) {
    const block = add(drawn, "div", style);
    for (const pieces of lines) {
      const line = add(block, "p");
      for (const [text, isLabel, ranks] of pieces) {
        const piece = add(line, ranks.length ? "mark" : "span", isLabel ? "speaker" : "", text);
        for (const rank of ranks) (passages[rank] ??= []).push(piece);
      }
      line.append("\n");
    }
  }
  holder.replaceChildren(drawn);
  holder.scrollTop = 0;
  return passages;
}

