// The official TypeScript client, connected once. Each line in is a call, and each line out its end.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
const client = new Client({ name: "test", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
await client.listTools();

createInterface({ input: process.stdin }).on("line", async (line) => {
  const call = JSON.parse(line);
  const text = await client.callTool(call).then(
    (result) => result.content[0].text,
    () => "lost",
  );
  console.log(JSON.stringify([call.name, text]));
});
