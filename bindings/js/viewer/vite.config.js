// One flat folder of static files, which works at any address.
export default {
  base: "./",
  logLevel: "error",
  worker: { format: "es" },
  build: {
    outDir: "../dist/viewer",
    emptyOutDir: true,
    assetsDir: "",
    target: "es2023",
    license: { fileName: "licenses.md" },
  },
};
