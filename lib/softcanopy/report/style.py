"""The page's style sheet, for light and dark browsers and down to a phone's width."""

STYLE = """
:root { color-scheme: light dark; --background: #fff; --foreground: #1c2128; --muted: #59636e;
  --border: #d5dbe1; --surface: #f4f6f8; --above: #f08a4b; --below: #5aa2e6 }
@media (prefers-color-scheme: dark) {
  :root { --background: #14181d; --foreground: #e6eaee; --muted: #a3adb8;
  --border: #39424c; --surface: #1e242b; --above: #b8541a; --below: #2568b0 } }
body { margin: 0 auto; max-width: 1080px; padding: 20px 16px 40px; background: var(--background);
  color: var(--foreground); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: break-word }
h1 { font-size: 26px; line-height: 1.2; margin: 0 0 6px }
h2 { font-size: 20px; margin: 32px 0 0; padding-top: 14px; border-top: 1px solid var(--border) }
h3 { font-size: 15px; margin: 16px 0 4px }
p { margin: 6px 0 }
code { background: var(--surface); padding: 1px 4px; border-radius: 4px; white-space: nowrap }
figure { margin: 0 }
figcaption, .note, small { color: var(--muted); font-size: 13px; font-weight: normal }
svg { display: block; width: 100%; max-width: 620px; height: auto; overflow: visible }
.warning { background: var(--surface); border-left: 4px solid var(--above); padding: 6px 12px }
.columns, .panels { display: grid; column-gap: 32px; align-items: start }
.columns > *, .panels > * { min-width: 0 }
.panels { grid-template-columns: repeat(auto-fill, minmax(230px, 1fr)); column-gap: 12px }
@media (min-width: 760px) { .columns { grid-template-columns: 1fr 1fr } }
.scroll { overflow: auto; max-height: 640px }
table { border-collapse: collapse; width: 100%; font-size: 14px;
  font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 5px 10px 5px 0;
  border-bottom: 1px solid var(--border) }
th { position: sticky; top: 0; background: var(--background); color: var(--muted); font-weight: 600;
  vertical-align: bottom }
.heatmap :is(th, td):not(:first-child) { text-align: right; padding: 5px 8px; font-size: 13px }
.heatmap { width: auto }
.heatmap:not(.vertical) th:not(:first-child) { min-width: 90px }
.vertical { width: 100% }
.heatmap td { background: color-mix(in srgb, var(--shade) var(--intensity), transparent) }
.heatmap td:first-child { position: sticky; left: 0; background: var(--background);
  white-space: nowrap }
.vertical td:not(:first-child) { padding-inline: 4px }
.vertical th span { writing-mode: vertical-rl; rotate: 180deg; white-space: nowrap }
.compact :is(th, td):not(:last-child) { width: 1%; padding-right: 20px }
.up { --shade: var(--above) } .down { --shade: var(--below) }
.badge { white-space: nowrap; font-weight: 600 }
.badge::before { content: ""; display: inline-block; width: 11px; height: 11px; margin-right: 5px;
  border-radius: 50%; background: var(--color) }
.features { display: grid;
  grid-template-columns: repeat(auto-fill, minmax(min(250px, 100%), 1fr)); gap: 0 12px }
.nowrap { white-space: nowrap }
.compact td:last-child { overflow-wrap: anywhere }
@media print { .scroll { max-height: none } }
"""
