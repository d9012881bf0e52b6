'use strict';

/**
 * @template T
 * @typedef {{ value: T, previous: ListNode<T> | undefined, next: ListNode<T> | undefined }} ListNode
 */

/**
 * A doubly linked list, for what comes and goes 100,000 times a second. A Set that changes so fast makes V8 move every
 * value that it has held to the old generation.
 * @template T
 */
class List {
  /** @type {ListNode<T> | undefined} */
  first = undefined;
  /** @type {ListNode<T> | undefined} */
  #last = undefined;

  /**
   * @param {T} value
   * @returns {ListNode<T>}
   */
  append(value) {
    const node = { value, previous: this.#last, next: undefined };
    if (this.#last === undefined) this.first = node;
    else this.#last.next = node;
    this.#last = node;
    return node;
  }

  /** @param {ListNode<T>} node It must be in this list. */
  remove(node) {
    const { previous, next } = node;
    if (previous === undefined) this.first = next;
    else previous.next = next;
    if (next === undefined) this.#last = previous;
    else next.previous = previous;
    node.previous = undefined;
    node.next = undefined;
  }

  toArray() {
    const values = [];
    for (let node = this.first; node !== undefined; node = node.next) values.push(node.value);
    return values;
  }
}

module.exports = { List };
