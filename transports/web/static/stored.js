// What the browser keeps for this page. Where storage is switched off, it lasts until the page is closed.

export function stored(name, area = "localStorage") {
  let unstored = null;
  return {
    // Read each time, since another tab may have changed it.
    get() {
      try {
        return unstored ?? window[area].getItem(name);
      } catch {
        return null;
      }
    },
    set(value) {
      try {
        if (value) window[area].setItem(name, value);
        else window[area].removeItem(name);
        unstored = null;
      } catch {
        unstored = value;
      }
    },
  };
}
