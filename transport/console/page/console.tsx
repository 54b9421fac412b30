import { effect } from '@preact/signals';
import { render, type VNode } from 'preact';
import { ApprovalsView } from './frame/approvals.js';
import { onKey } from './frame/keys.js';
import { Banner, Masthead } from './frame/masthead.js';
import { SessionsView } from './frame/sessions.js';
import { TaskList } from './frame/task-list.js';
import { UsageView } from './frame/usage.js';
import { follow } from './state/follow.js';
import { place, sheetOf } from './state/place.js';
import { outage, overview } from './state/state.js';
import { TaskPane } from './task/pane.js';

const SHEETS = { approvals: <ApprovalsView />, sessions: <SessionsView />, usage: <UsageView /> };

function Console(): VNode {
  const { view, task } = place.value;
  const sheet = sheetOf(place.value);
  return (
    <div class="console" data-stale={outage.value?.type}>
      <Masthead />
      <Banner />
      {sheet ? (
        SHEETS[sheet]
      ) : (
        // A narrow screen has room for only one of the two.
        <div class="tasks" data-front={task || view === 'new' ? 'task' : 'list'}>
          <TaskList />
          <TaskPane />
        </div>
      )}
    </div>
  );
}

effect(() => {
  document.title = overview.value ? `${overview.value.subject} · Troupe` : 'Troupe';
});
document.addEventListener('keydown', onKey);
render(<Console />, document.body.appendChild(document.createElement('div')));
follow();
