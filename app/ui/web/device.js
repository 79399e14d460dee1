const PHONE = matchMedia("(max-width: 767px)"); // Where Streamlit lays its menu over the page.

function closeMenu(event) {
  if (!PHONE.matches || !event.target.closest?.("[data-testid=stSidebarNav] a")) return;
  document.querySelector("[data-testid=stSidebar][data-collapsed=false] [data-testid=stSidebarCollapseButton] button")?.click();
}

// Python chooses some of the charts' colours, and learns of a new theme only when the page runs again.
function reportTheme(drawnDark = outbox.drawnDark) {
  const { colorScheme, backgroundColor } = getComputedStyle(app());
  const isDark = colorScheme === "dark";
  document.body.style.setProperty("--page-colour", backgroundColor);
  if (isDark !== drawnDark && isDark !== outbox.reportedDark) outbox.send();
  Object.assign(outbox, { drawnDark, reportedDark: isDark });
}

function followDevice() {
  new MutationObserver(() => reportTheme()).observe(app(), { attributeFilter: ["class"] });
  addEventListener("click", closeMenu);
}
