import { it } from "node:test";

import { cluster, connected, declareQueue, inbox, newOperator, queuePath, until } from "../support/broker.js";
import { goTo, refresh, visit } from "../support/browser.js";
import { complete, expectColumn, fill, press, seeNotice } from "../support/screen.js";

const SEARCH = "Search by name or user";

export function connections(): void {
  it("finds who holds messages by name and user, sorts by how many, and closes one", async (test) => {
    await declareQueue("held", {}, ["a", "b", "c", "d"]);
    const modest = await connected(test, { clientName: "holder-modest" });
    await (await inbox(modest, "held", { prefetch: 1 })).at(0);
    const greedy = await connected(test, { clientName: "holder-greedy", ...(await newOperator("hoarder")) });
    await (await inbox(greedy, "held", { prefetch: 7 })).at(2);
    let isDisconnected = false;
    greedy.on("disconnect", () => (isDisconnected = true));

    const page = await visit(test, "/connections");
    await fill(page, { [SEARCH]: "hoarder" });
    await expectColumn(page, "Connections", "Client", ["holder-greedy"]);
    await fill(page, { [SEARCH]: "holder-" });
    await press(page, "Unacknowledged");
    await expectColumn(page, "Connections", "Unacknowledged", ["3", "1"]);
    await press(page, "Unacknowledged");
    await expectColumn(page, "Connections", "Unacknowledged", ["1", "3"]);

    await goTo(page, queuePath("held"));
    await expectColumn(page, "Consumers", "Unacknowledged", ["3", "1"]);
    await press(page, "Unacknowledged");
    await expectColumn(page, "Consumers", "Prefetch", ["1", "7"]);
    await page.getByRole("table", { name: "Consumers" }).locator("a[href^='#/connections']").last().click();
    await complete(page, "Close…", { Reason: "it misbehaves" }, "Close connection");
    await until("the client to be disconnected", () => isDisconnected);
  });

  it("says that a silent node's connections are missing from the list", async (test) => {
    const { pid } = cluster.node(3);
    test.after(() => process.kill(pid, "SIGCONT"));
    const page = await visit(test, "/connections");
    process.kill(pid, "SIGSTOP");
    await refresh(page);
    await seeNotice(page, "warning", "No answer from postern@3");
    process.kill(pid, "SIGCONT");
    await refresh(page);
    await page.getByText("No answer from").waitFor({ state: "detached" });
  });
}
