import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { extname } from 'node:path';
import type { Router } from '@koa/router';
import type { Context } from 'koa';
import { sessionChart } from '../../machines/session.js';
import { taskChart } from '../../machines/task.js';
import { diagramOf } from './charts/diagram.js';
import { outlineOf } from './charts/outline.js';
import { toSvg } from './charts/svg.js';
import { OWN_CONTENT_ONLY } from './guard.js';
import type { Live } from './subject.js';

/** The build bundles `page/` into these. */
const ASSETS = ['console.js', 'bridge.js', 'style.css', 'icon.svg'];

/** Its assets are asked for with the token that the guard has just accepted. */
function pageOf(ctx: Context, script: string, body: string): string {
  const token = String(ctx.query.token);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Troupe</title>
<link rel="icon" href="icon.svg?token=${token}">
<link rel="stylesheet" href="style.css?token=${token}">
<script type="module" src="${script}?token=${token}"></script>
<body>${body}</body>
</html>`;
}

async function chartTemplates(): Promise<string> {
  const diagrams = [outlineOf(diagramOf(taskChart)), diagramOf(sessionChart)];
  const templates = diagrams.map(async (diagram) => {
    const svg = await toSvg(diagram);
    return `<template id="${diagram.root.id}-template">${svg.slice(svg.indexOf('<svg'))}</template>`;
  });
  return (await Promise.all(templates)).join('');
}

export async function addPages(router: Router, live: Live | undefined): Promise<void> {
  const templates = await chartTemplates();
  router.get('/', (ctx) => {
    ctx.body = pageOf(ctx, 'console.js', templates);
  });
  for (const name of ASSETS) {
    const bytes = await readFile(createRequire(import.meta.url).resolve(`#page/${name}`));
    router.get(`/${name}`, (ctx) => {
      ctx.type = extname(name);
      ctx.body = bytes;
    });
  }
  if (!live) return;
  // A page of its own, so that the console's policy need allow nothing from outside.
  const { origin, href } = new URL(live.statelyUrl);
  router.get('/stately', (ctx) => {
    ctx.set('Content-Security-Policy', `${OWN_CONTENT_ONLY}; frame-src ${origin}`);
    ctx.body = pageOf(ctx, 'bridge.js', `<data hidden value="${encodeURIComponent(href)}"></data>`);
  });
}
