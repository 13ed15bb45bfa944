// Prints whether a vendor's own package takes a webhook as genuine.
import "@shopify/shopify-api/adapters/web-api";
import { LinearWebhookClient } from "@linear/sdk/webhooks";
import { ApiVersion, LogSeverity, shopifyApi } from "@shopify/shopify-api";

const [vendor, secret, written, rawBody] = process.argv.slice(2);
const headers = JSON.parse(written);

if (vendor === "linear") {
  try {
    console.log(new LinearWebhookClient(secret).verify(Buffer.from(rawBody), headers["linear-signature"]));
  } catch {
    console.log(false);
  }
} else {
  const shopify = shopifyApi({
    apiKey: "made-up",
    apiSecretKey: secret,
    apiVersion: Object.values(ApiVersion)[0],
    hostName: "127.0.0.1",
    logger: { level: LogSeverity.Error },
  });
  const rawRequest = new Request("http://127.0.0.1/", { method: "POST", headers });
  console.log((await shopify.webhooks.validate({ rawBody, rawRequest })).valid);
}
