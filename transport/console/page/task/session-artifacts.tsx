import type { VNode } from 'preact';
import type { TaskView } from '../../views.js';
import { Caption, fileNameOf, Save } from '../content/files.js';
import { download } from '../state/api.js';
import { counted, Moment } from '../words.js';

export function SessionArtifacts({ task }: { task: TaskView }): VNode {
  return (
    <section class="parts">
      <p class="quiet">
        The artifacts that this task’s session keeps now, from any of its tasks. No caller sees
        them.
      </p>
      {task.sessionArtifacts.map(({ id, name = id, mediaType, bytes, until }) => (
        <figure key={id} class="file card">
          <Caption name={name} about={[mediaType, counted(bytes, 'byte'), name === id ? '' : id]}>
            {until !== undefined && (
              <span class="quiet">
                until <Moment at={until} />
              </span>
            )}
            <Save
              name={fileNameOf(name, mediaType)}
              content={() => download({ task: task.taskId, id })}
            />
          </Caption>
        </figure>
      ))}
    </section>
  );
}
