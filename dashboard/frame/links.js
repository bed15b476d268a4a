// A plain link would load the whole application again. Streamlit follows the history instead.
function follow(event) {
  const link = event.target.closest?.("a.ww-link");
  if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) {
    return;
  }
  event.preventDefault();
  history.pushState({}, "", link.href);
  dispatchEvent(new PopStateEvent("popstate"));
  document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
}

export default function ({ data }) {
  if (data.query !== null) {
    history.replaceState({}, "", location.pathname + (data.query ? `?${data.query}` : ""));
  }
  document.addEventListener("click", follow);
  return () => document.removeEventListener("click", follow);
}
