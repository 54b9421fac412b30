declare module 'fs-native-extensions' {
  /** Takes an exclusive lock on the open file, or returns false if someone holds one. */
  export function tryLock(fd: number): boolean;
}
