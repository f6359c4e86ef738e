// The company's OpenID Connect provider: node login.js PORT
// Its development login page takes any name and password.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  clients: [{ client_id: "app", token_endpoint_auth_method: "none", redirect_uris: ["http://127.0.0.1/done"] }],
  features: {
    resourceIndicators: {
      defaultResource: () => "https://planner.example",
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "trips", accessTokenFormat: "jwt" }),
    },
  },
}).listen(port, "127.0.0.1");
