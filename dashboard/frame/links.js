// A plain link would load the whole application again. Streamlit follows the history instead.
function follow(event) {
  const link = event.target.closest?.("a.ww-link");
  if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) {
    return;
  }
  event.preventDefault();
  history.pushState({}, "", link.href);
  dispatchEvent(new PopStateEvent("popstate"));
  if (!new URL(link.href).searchParams.has("result")) {
    document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
  }
}

// The newer clipboard API is missing on plain HTTP beyond loopback.
function copy(event) {
  const button = event.target.closest?.("button.ww-copy");
  if (button) {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }
}

// A result opens under its chart, which may be out of sight.
function reveal(result) {
  if (result && result !== window.warpwatchResult) {
    const panel = () => document.querySelector(".st-key-result");
    setTimeout(() => panel()?.scrollIntoView({ block: "nearest", behavior: "smooth" }), 200);
  }
  window.warpwatchResult = result;
}

export default function ({ data }) {
  const query = data.query ?? location.search.slice(1);
  history.replaceState({}, "", location.pathname + (query ? `?${query}` : ""));
  reveal(new URLSearchParams(query).get("result"));
  // Set, not added: this function runs again with every page.
  document.body.onclick = (event) => {
    follow(event);
    copy(event);
  };
}
