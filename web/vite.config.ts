import { defineConfig } from "vite";
import { licenses } from "./licenses.ts";

// The Host header is passed on as it is: the server wants it to agree with Origin.
const server = { target: process.env.EVENTLOOM_URL ?? "http://127.0.0.1:7878", changeOrigin: false };

export default defineConfig({
  base: "./",
  plugins: [licenses()],
  server: {
    proxy: {
      "^/(api/|sparql|openapi.json)": server,
      // The root is the page for a browser, and says who calls for anyone else.
      "^/$": {
        ...server,
        bypass: ({ headers }) => (headers.accept?.includes("html") ? "/index.html" : undefined),
      },
    },
  },
  build: {
    modulePreload: { polyfill: false },
    chunkSizeWarningLimit: 800,
    rolldownOptions: {
      output: {
        // The libraries seldom change, so a file of their own keeps the history of dist/ small.
        codeSplitting: { groups: [{ name: "libraries", test: /node_modules/ }] },
        postBanner: "/*! The licences of what is bundled here are in licenses.txt. */",
      },
    },
  },
});
