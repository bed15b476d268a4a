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
  document.addEventListener("click", follow);
  return () => document.removeEventListener("click", follow);
}
