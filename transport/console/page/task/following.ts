import type { RefObject } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

const NEAR_PX = 24;

/**
 * Keeps a scrolling element at its end while what it holds grows, if `isLive`. The reader leaves
 * the end by scrolling up, and follows again by coming back to it. A selection holds it still.
 */
export function useFollowing(isLive: boolean, subject: string): RefObject<HTMLDivElement | null> {
  const scroller = useRef<HTMLDivElement>(null);
  const last = useRef({ top: 0, height: 0, isLive, isFollowing: true });

  useLayoutEffect(() => {
    scroller.current?.scrollTo(0, 0);
    last.current = { top: 0, height: 0, isLive, isFollowing: true };
  }, [subject]);

  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const { top, height, isLive: wasLive } = last.current;
    const wasAtEnd = element.scrollTop + element.clientHeight >= height - NEAR_PX;
    const isFollowing = wasAtEnd || (last.current.isFollowing && element.scrollTop >= top);
    const isSelecting = getSelection()?.isCollapsed === false;
    // A task's last words come with its end.
    const hasGrown = (isLive || wasLive) && element.scrollHeight !== height;
    if (hasGrown && isFollowing && !isSelecting) element.scrollTop = element.scrollHeight;
    last.current = { top: element.scrollTop, height: element.scrollHeight, isLive, isFollowing };
  });

  return scroller;
}
