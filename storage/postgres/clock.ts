/** The database's time, between readings too. Setting this machine's clock does not move it. */
export class DatabaseClock {
  #offset = Date.now() - performance.now();

  now(): number {
    return Math.floor(performance.now() + this.#offset);
  }

  /** The database read its clock some time during `read`. This one moves as little as fits that. */
  async reading<T extends { now: number }>(read: () => Promise<T>): Promise<T> {
    const asked = performance.now();
    const answer = await read();
    const [least, most] = [answer.now - performance.now(), answer.now - asked];
    this.#offset = Math.min(Math.max(this.#offset, least - 1), most + 1);
    return answer;
  }
}
