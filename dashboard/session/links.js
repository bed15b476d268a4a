// Handles clicks on links and buttons, updates the address bar, and scrolls to what is new.

// A plain link would load the whole application again. A history event only makes Streamlit run the
// page. This also makes the menu entry of the open page lead to that page's default view.
function follow(event) {
  const link = event.target.closest('a.ww-link, a[data-testid="stTopNavLink"][aria-current="page"]');
  if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) {
    return;
  }
  event.preventDefault();
  event.stopPropagation();
  history.pushState({}, "", link.matches(".ww-link") ? link.href : location.pathname);
  dispatchEvent(new PopStateEvent("popstate"));
  if (!new URLSearchParams(location.search).has("result")) {
    const scrolled = '[data-testid="stMain"], [class*="st-key-live-"] .ww-scroll';
    for (const element of document.querySelectorAll(scrolled)) element.scrollTo(0, 0);
  }
}

// Uses execCommand, because on plain HTTP the clipboard API exists only for loopback addresses.
function copy(event) {
  const button = event.target.closest("button.ww-copy");
  if (button) {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }
}

// The second press of a double click or a double Enter could reach a button that has replaced the
// first one, or bring back the page that the first press has left.
const DOUBLE_PRESS_MS = 500;
let lastKeyPress = -Infinity;

function pressOnce(event) {
  if (!event.target.closest(".stButton, .stFormSubmitButton, .ww-button")) return;
  const isFromKeyboard = event.detail === 0;
  const isRepeated = isFromKeyboard
    ? event.timeStamp - lastKeyPress < DOUBLE_PRESS_MS
    : event.detail > 1;
  if (isFromKeyboard) lastKeyPress = event.timeStamp;
  if (isRepeated) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function reveal(selector, block) {
  setTimeout(() => document.querySelector(selector)?.scrollIntoView({ block }), 200);
}

// This runs at the end of every page.
export default function ({ data }) {
  const query = data.query ?? location.search.slice(1);
  history.replaceState({}, "", location.pathname + (query ? `?${query}` : ""));
  const result = new URLSearchParams(query).get("result");
  if (data.hasNotice) reveal(".st-key-notices", "center");
  else if (result && result !== window.warpwatchResult) reveal(".st-key-result", "nearest");
  window.warpwatchResult = result;
  if (!window.warpwatchListens) {
    window.warpwatchListens = true;
    for (const listener of [follow, copy, pressOnce]) {
      document.addEventListener("click", listener, { capture: true });
    }
  }
}
