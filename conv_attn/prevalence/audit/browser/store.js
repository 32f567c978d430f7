// Each labeller's work on one sheet, in localStorage. Every change starts from what is stored, so tabs add to each other.
//   labels: a kind by page number, or "" where one was taken back
//   undo:   [page number, the label before], oldest first
//   saved:  the labels in the last saved file
class Store {
  constructor(digest) {
    this.prefix = `conv-attn:${digest}:`;
    // Work that storage refused, by name. It stays here: stored later, it could replace another tab's.
    this.unstored = new Map();
    this.failed = false;
    this.attempt(() => {
      localStorage.setItem("conv-attn", "probe");
      localStorage.removeItem("conv-attn");
    });
  }

  attempt(action) {
    try {
      return action();
    } catch {
      this.failed = true;
      return undefined;
    }
  }

  read(name) {
    const stored = this.unstored.get(name) ?? this.attempt(() => JSON.parse(localStorage.getItem(this.prefix + name)));
    return { labels: {}, undo: [], saved: {}, ...stored };
  }

  write(name, work) {
    const stored = !this.unstored.has(name) && this.attempt(() => {
      localStorage.setItem(this.prefix + name, JSON.stringify(work));
      return true;
    });
    if (!stored) this.unstored.set(name, work);
    return stored;
  }

  change(name, edit) {
    const work = this.read(name);
    edit(work);
    this.write(name, work);
  }

  // A file saved earlier bears the other name, so the labels are unsaved again.
  rename(from, to) {
    const stored = this.write(to, { ...this.read(from), saved: {} });
    if (stored) this.attempt(() => localStorage.removeItem(this.prefix + from));
    if (stored) this.unstored.delete(from);
    else this.unstored.set(from, {});
  }

  hasWork(name) {
    return Object.keys(this.read(name).labels).length > 0;
  }

  names() {
    const keys = (this.attempt(() => Object.keys(localStorage)) ?? []).filter((key) => key.startsWith(this.prefix));
    return keys.map((key) => key.slice(this.prefix.length)).filter((name) => this.hasWork(name)).sort();
  }

  unsaved(name) {
    const { labels, saved } = this.read(name);
    return Object.keys(labels).filter((page) => labels[page] !== (saved[page] ?? "")).length;
  }

  atRisk() {
    return [...this.unstored.keys()].some((name) => this.unsaved(name));
  }

  // The name and the shown page belong to the tab. Without them a reload only asks who is labelling.
  get place() {
    try {
      return JSON.parse(sessionStorage.getItem(this.prefix));
    } catch {
      return null;
    }
  }

  set place(place) {
    try {
      sessionStorage.setItem(this.prefix, JSON.stringify(place));
    } catch {}
  }
}

