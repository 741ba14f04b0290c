{
  const { net, security, sharding } = JSON.parse(fs.readFileSync("FOLDER/mongod.conf", "utf8"));
  const key = JSON.parse(fs.readFileSync(security.keyFile, "utf8").split("\n")[0].slice(2));
  const [user, source] = sharding?.configDB ? ["ROUTER_USER", "admin"] : ["__system", "local"];
  const tls = net.tls ? "&tls=true&tlsAllowInvalidCertificates=true" : "";
  const options = `directConnection=true&authSource=${source}&authMechanism=SCRAM-SHA-256${tls}`;
  db = new Mongo(`mongodb://${user}:${encodeURIComponent(key)}@127.0.0.1:${net.port}/?${options}`).getDB("admin");
  undefined;
}
