(define (domain learned)
  (:requirements :strips :typing :negative-preconditions :action-costs)
  (:types thing)
  (:predicates
    ; static: the second is not material-glass, and the first has the greater width; where it holds of a, b, put(a, b) does nothing in 100% of trials, against 8% elsewhere
    (greater-width ?a - thing ?b - thing)
    ; static: its material is glass; where it holds of b, put(a, b) leaves an object in no particular place in 100% of trials, against 0% elsewhere
    (material-glass ?a - thing)
    ; static: its mount is hinged
    (mount-is-hinged ?a - thing)
    ; static: its mount is plain; where it holds of a, tip(a) does nothing in 100% of trials, against 12% elsewhere
    (mount-plain ?a - thing)
    ; fluent: the first is where put leaves it on the second: offset x 0, y 0, z 0.04
    (on ?a - thing ?b - thing)
    ; derived: (on it x) holds for some object x
    (on-something ?a - thing)
    ; derived: (on x it) holds for some object x
    (something-on ?a - thing)
    ; fluent: its tilt is near 1
    (tilt-high ?a - thing)
    ; fluent: its tilt is near 0
    (tilt-low ?a - thing)
    ; fluent: given in the log
    (wrapped ?a - thing)
    ; static: two objects are not the same one
    (different ?a - thing ?b - thing)
    ; the goal has been checked, and held
    (goal-reached)
  )
  (:functions (total-cost) - number)

  ; skill put(?a, ?b), 223 interactions; this outcome has probability 0.998
  (:action put-1
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (material-glass ?b) (on ?a ?c) (not (greater-width ?a ?b)) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (not (on ?a ?c))
      (not (on-something ?a))
      (not (something-on ?c))
      (increase (total-cost) 10)))

  ; skill put(?a, ?b), 294 interactions; this outcome has probability 0.998
  (:action put-2
    :parameters (?a - thing ?b - thing)
    :precondition (and (not (greater-width ?a ?b)) (not (material-glass ?b)) (not (on-something ?a)) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b))
    :effect (and
      (on ?a ?b)
      (on-something ?a)
      (something-on ?b)
      (increase (total-cost) 10)))

  ; skill put(?a, ?b), 294 interactions; this outcome has probability 0.998
  (:action put-3
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (on ?a ?c) (not (greater-width ?a ?b)) (not (material-glass ?b)) (not (something-on ?a)) (not (something-on ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (on ?a ?b)
      (something-on ?b)
      (not (on ?a ?c))
      (not (something-on ?c))
      (increase (total-cost) 10)))

  ; skill take(?a), 152 interactions; this outcome has probability 0.997
  (:action take-1
    :parameters (?a - thing ?b - thing)
    :precondition (and (mount-is-hinged ?a) (on ?a ?b) (not (on ?b ?a)) (not (something-on ?a)) (different ?a ?b))
    :effect (and
      (not (on ?a ?b))
      (not (on-something ?a))
      (not (something-on ?b))
      (not (wrapped ?a))
      (increase (total-cost) 10)))

  ; skill take(?a), 152 interactions; this outcome has probability 0.997
  (:action take-2
    :parameters (?a - thing ?b - thing)
    :precondition (and (mount-is-hinged ?b) (on ?a ?b) (not (something-on ?a)) (different ?a ?b))
    :effect (and
      (not (on ?a ?b))
      (not (on-something ?a))
      (not (something-on ?b))
      (not (wrapped ?a))
      (increase (total-cost) 10)))

  ; skill take(?a), 152 interactions; this outcome has probability 0.997
  (:action take-3
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (mount-is-hinged ?b) (on ?a ?c) (not (on ?c ?b)) (not (something-on ?a)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (not (on ?a ?c))
      (not (on-something ?a))
      (not (something-on ?c))
      (not (wrapped ?a))
      (increase (total-cost) 10)))

  ; skill tip(?a), 61 interactions; this outcome has probability 0.992
  (:action tip-1
    :parameters (?a - thing)
    :precondition (and (mount-is-hinged ?a) (tilt-low ?a) (not (mount-plain ?a)) (not (on-something ?a)))
    :effect (and
      (tilt-high ?a)
      (not (tilt-low ?a))
      (increase (total-cost) 11)))

  ; skill tip(?a), 23 interactions; this outcome has probability 0.979
  (:action tip-2
    :parameters (?a - thing)
    :precondition (and (mount-is-hinged ?a) (tilt-high ?a) (not (mount-plain ?a)) (not (on-something ?a)))
    :effect (and
      (tilt-low ?a)
      (not (tilt-high ?a))
      (increase (total-cost) 12)))

  ; no skill: checks the goal
  (:action reach-goal
    :parameters (?x - thing ?y - thing)
    :precondition (and (on ?x ?y) (different ?x ?y))
    :effect (and
      (goal-reached)))
)
(define (problem task)
  (:domain learned)
  (:objects
    a - thing
    b - thing
    c - thing
  )
  (:init
    (greater-width a b)
    (greater-width c b)
    (material-glass c)
    (mount-is-hinged c)
    (mount-plain a)
    (mount-plain b)
    (tilt-low a)
    (tilt-low b)
    (tilt-low c)
    (wrapped a)
    (wrapped b)
    (wrapped c)
    (different a b)
    (different a c)
    (different b a)
    (different b c)
    (different c a)
    (different c b)
    (= (total-cost) 0)
  )
  (:goal (and
    (goal-reached)
  ))
  (:metric minimize (total-cost))
)
