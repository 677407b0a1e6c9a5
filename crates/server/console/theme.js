// Light or dark: as the system has it, unless the user has chosen.

const ITEM = "swarmlog-theme";
const THEMES = ["auto", "light", "dark"];

export function offerThemes(button) {
  const root = document.documentElement;
  const apply = (theme) => {
    root.dataset.theme = theme;
    button.textContent = `Theme: ${theme}`;
  };
  apply(localStorage.getItem(ITEM) ?? "auto");
  button.addEventListener("click", () => {
    apply(THEMES[(THEMES.indexOf(root.dataset.theme) + 1) % THEMES.length]);
    localStorage.setItem(ITEM, root.dataset.theme);
  });
}
