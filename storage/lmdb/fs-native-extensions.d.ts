declare module 'fs-native-extensions' {
  /** Takes an exclusive lock on the open file, or returns false if someone holds one. */
  export function tryLock(fd: number, offset?: number, length?: number): boolean;
  export function waitForLockSync(
    fd: number,
    offset: number,
    length: number,
    options: { shared: boolean },
  ): void;
  export function unlock(fd: number, offset: number, length: number): void;
}
