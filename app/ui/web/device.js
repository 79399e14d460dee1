const PHONE = matchMedia("(max-width: 767px)"); // Where Streamlit lays its menu over the page.

function closeMenu(event) {
  if (!PHONE.matches || !event.target.closest?.("[data-testid=stSidebarNav] a")) return;
  document.querySelector("[data-testid=stSidebar][data-collapsed=false] [data-testid=stSidebarCollapseButton] button")?.click();
}

export default function ({ data, parentElement, setTriggerValue }) {
  // Python chooses some of the charts' colours, and learns of a new theme only when the page runs again.
  const app = document.querySelector("[data-testid=stApp]");
  const compare = () => {
    const { colorScheme } = getComputedStyle(app);
    if (colorScheme === data.scheme || colorScheme === parentElement.reported) return;
    parentElement.reported = colorScheme;
    setTriggerValue("theme", colorScheme);
  };
  if (parentElement.reported === data.scheme) parentElement.reported = undefined;
  const observer = new MutationObserver(compare);
  observer.observe(app, { attributeFilter: ["class"] });
  compare();
  addEventListener("click", closeMenu);
  return () => {
    observer.disconnect();
    removeEventListener("click", closeMenu);
  };
}
