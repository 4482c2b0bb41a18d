import type { Locator, Page } from "playwright-core";

import { eventually } from "./broker.js";

type Scope = Page | Locator;

export const dialog = (page: Page): Locator => page.getByRole("dialog");
export const buttonNamed = (scope: Scope, name: string): Locator => scope.getByRole("button", { name, exact: true });
export const press = (scope: Scope, name: string): Promise<void> => buttonNamed(scope, name).click();
export const follow = (scope: Scope, name: string): Promise<void> =>
  scope.getByRole("link", { name, exact: true }).first().click();

/** Waits for a text to be visible. */
export function see(scope: Scope, text: string | RegExp): Promise<void> {
  return scope.getByText(text).filter({ visible: true }).first().waitFor();
}

/** Waits for a notice of a tone, with a text in it. */
export function seeNotice(scope: Scope, tone: string, text: string | RegExp): Promise<void> {
  return scope.locator(`.notice.${tone}`, { hasText: text }).waitFor();
}

/** Sets fields by their labels. A menu's value is the label of an option. */
export async function fill(scope: Scope, values: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(values)) {
    const field = scope.getByLabel(label, { exact: true }).and(scope.locator(":enabled"));
    if (await field.evaluate((element) => element.tagName === "SELECT")) await field.selectOption({ label: value });
    else await field.fill(value);
  }
}

/** Opens a dialog by one button, fills it in, submits it by another and waits for it to close. */
export async function complete(
  page: Page,
  opener: string,
  values: Record<string, string>,
  action: string,
): Promise<void> {
  await press(page, opener);
  await fill(dialog(page), values);
  await press(dialog(page), action);
  await buttonNamed(dialog(page), action).waitFor({ state: "hidden" });
}

/** The texts under a column's title; none if the table or the column is not shown. */
export function column(page: Page, table: string, title: string): Promise<string[]> {
  return page.evaluate(
    ([label, heading]) => {
      const [head, ...rows] =
        [...document.querySelectorAll("table")].find((one) => one.ariaLabel === label)?.rows ?? [];
      if (rows.length === 0) return [];
      const index = [...head.cells].findIndex((cell) => cell.textContent === heading);
      if (index < 0) return [];
      return rows.filter((row) => row.cells.length > 1).map((row) => row.cells[index].textContent);
    },
    [table, title],
  );
}

export function expectColumn(page: Page, table: string, title: string, expected: string[]): Promise<void> {
  return eventually(() => column(page, table, title), expected);
}

/** Opens the first message's row, and gives its detail. */
export async function openMessage(page: Page): Promise<Locator> {
  await buttonNamed(page, "Details").first().click();
  return page.locator(".message-detail");
}

export function tile(page: Page, label: string): Promise<string> {
  return page
    .locator(".tile", { has: page.locator(`dt:text-is("${label}")`) })
    .locator("b")
    .innerText();
}

/** The labels of the buttons that a user can see. */
export function buttonLabels(scope: Locator): Promise<string[]> {
  return scope.locator(".button").filter({ visible: true }).allInnerTexts();
}

/** Ticks the rows of messages that have these texts. */
export async function select(page: Page, ...texts: string[]): Promise<void> {
  for (const text of texts) await page.getByRole("row", { name: text }).getByLabel("Select this message").check();
}

/** Gives a reason to the open dialog of a move, starts it, and waits for how it ends. */
export async function carryOut(page: Page, action: string, tone: string, outcome: RegExp): Promise<void> {
  await fill(dialog(page), { Reason: "it is mended" });
  await press(dialog(page), action);
  await seeNotice(page.getByRole("dialog", { name: /^The / }), tone, outcome);
  await press(dialog(page), "Close");
}
