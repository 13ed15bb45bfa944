import { request, SignedOut, signIn, signOut, token } from "../api.js";
import { checkbox, field, form } from "../controls.js";
import { h } from "../dom.js";

/** @type {(values: FormData) => Promise<string>} */
async function submit(values) {
  const given = String(values.get("token")).trim();
  await request("status", {}, given).catch((error) => {
    throw error instanceof SignedOut ? new Error("That is not this server's token.") : error;
  });
  if (token()) signOut();
  signIn(given, values.has("lasts"));
  return "";
}

/** @type {Page} */
export const signInPage = {
  title: "Sign in",
  view: () =>
    h(
      "div.card.narrow",
      h("h1", "Sign in"),
      token() && h("p.callout.bad", "The token that this browser has is not this server's."),
      h("p", "Run ", h("code", "tickd open"), " in the workspace and follow its link, or paste the token here."),
      form(
        "Sign in",
        submit,
        field("Token", "token", { type: "password", required: true }),
        checkbox("Stay signed in on this device", "lasts"),
      ),
    ),
};
