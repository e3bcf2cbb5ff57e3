(define (domain learned)
  (:requirements :strips :typing :negative-preconditions :action-costs)
  (:types thing)
  (:predicates
    ; fluent: the first is where serve leaves it on the second: offset x -1, y -1, z 23
    (above-by-serve ?a - thing ?b - thing)
    ; derived: (above-by-serve it x) holds for some object x
    (above-by-serve-something ?a - thing)
    ; fluent: its brownness is near 0.1
    (brownness-1-of-3 ?a - thing)
    ; fluent: its brownness is near 0.2
    (brownness-2-of-3 ?a - thing)
    ; fluent: its brownness is near 0.8
    (brownness-3-of-3 ?a - thing)
    ; static: it has the feature brownness
    (has-brownness ?a - thing)
    ; static: it has the feature power
    (has-power ?a - thing)
    ; static: given in the log
    (mains ?a - thing)
    ; event: nudge has changed its x by about +59.3
    (plus-x-by-nudge ?a - thing)
    ; fluent: its power is near 1500
    (power-high ?a - thing)
    ; fluent: its power is near 0
    (power-low ?a - thing)
    ; static: where it holds of a, serve(a, b) gives above-by-serve in 100% of trials, against 0% elsewhere
    (serve-a-gives-above ?a - thing)
    ; derived: (above-by-serve x it) holds for some object x
    (something-above-by-serve ?a - thing)
    ; derived: (brownness-2-of-3 x) holds for some object x
    (something-brownness-2-of-3)
    ; static: two objects are not the same one
    (different ?a - thing ?b - thing)
  )
  (:functions (total-cost) - number)

  ; skill clear(?a), 23 interactions; this outcome has probability 0.894
  (:action clear-1
    :parameters (?a - thing ?b - thing)
    :precondition (and (above-by-serve ?a ?b) (not (brownness-2-of-3 ?a)) (different ?a ?b))
    :effect (and
      (not (above-by-serve ?a ?b))
      (not (above-by-serve-something ?a))
      (not (something-above-by-serve ?b))
      (increase (total-cost) 21)))

  ; skill nudge(?a), 21 interactions; this outcome has probability 0.419
  (:action nudge-1-o1
    :parameters (?a - thing ?b - thing)
    :precondition (and (brownness-1-of-3 ?a) (brownness-2-of-3 ?b) (has-power ?a) (not (above-by-serve-something ?a)) (not (power-low ?a)) (not (something-above-by-serve ?a)) (different ?a ?b))
    :effect (and
      (plus-x-by-nudge ?a)
      (increase (total-cost) 43)))

  ; skill nudge(?a), 21 interactions; this outcome has probability 0.0465
  (:action nudge-1-o2
    :parameters (?a - thing ?b - thing)
    :precondition (and (brownness-1-of-3 ?a) (brownness-2-of-3 ?b) (has-power ?a) (not (above-by-serve-something ?a)) (not (power-low ?a)) (not (something-above-by-serve ?a)) (different ?a ?b))
    :effect (and
      (brownness-1-of-3 ?b)
      (not (brownness-2-of-3 ?b))
      (not (something-brownness-2-of-3))
      (increase (total-cost) 263)))

  ; skill nudge(?a), 21 interactions; this outcome has probability 0.0465
  (:action nudge-1-o3
    :parameters (?a - thing ?b - thing)
    :precondition (and (brownness-1-of-3 ?a) (brownness-2-of-3 ?b) (has-power ?a) (not (above-by-serve-something ?a)) (not (power-low ?a)) (not (something-above-by-serve ?a)) (different ?a ?b))
    :effect (and
      (brownness-1-of-3 ?b)
      (plus-x-by-nudge ?a)
      (not (brownness-2-of-3 ?b))
      (not (something-brownness-2-of-3))
      (increase (total-cost) 263)))

  ; skill nudge(?a), 21 interactions; this outcome has probability 0.465
  (:action nudge-2
    :parameters (?a - thing ?b - thing)
    :precondition (and (brownness-1-of-3 ?a) (has-power ?b) (not (above-by-serve-something ?a)) (not (power-low ?a)) (not (something-above-by-serve ?b)) (not (something-brownness-2-of-3)) (different ?a ?b))
    :effect (and
      (plus-x-by-nudge ?a)
      (increase (total-cost) 25)))

  ; skill nudge(?a), 21 interactions; this outcome has probability 0.419
  (:action nudge-3-o1
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (brownness-1-of-3 ?a) (brownness-2-of-3 ?c) (has-power ?b) (not (above-by-serve-something ?a)) (not (power-low ?a)) (not (something-above-by-serve ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (plus-x-by-nudge ?a)
      (increase (total-cost) 43)))

  ; skill nudge(?a), 21 interactions; this outcome has probability 0.0465
  (:action nudge-3-o2
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (brownness-1-of-3 ?a) (brownness-2-of-3 ?c) (has-power ?b) (not (above-by-serve-something ?a)) (not (power-low ?a)) (not (something-above-by-serve ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (brownness-1-of-3 ?c)
      (not (brownness-2-of-3 ?c))
      (not (something-brownness-2-of-3))
      (increase (total-cost) 263)))

  ; skill nudge(?a), 21 interactions; this outcome has probability 0.0465
  (:action nudge-3-o3
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (brownness-1-of-3 ?a) (brownness-2-of-3 ?c) (has-power ?b) (not (above-by-serve-something ?a)) (not (power-low ?a)) (not (something-above-by-serve ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (brownness-1-of-3 ?c)
      (plus-x-by-nudge ?a)
      (not (brownness-2-of-3 ?c))
      (not (something-brownness-2-of-3))
      (increase (total-cost) 263)))

  ; skill serve(?a, ?b), 75 interactions; this outcome has probability 0.993
  (:action serve-1
    :parameters (?a - thing ?b - thing)
    :precondition (and (has-brownness ?a) (serve-a-gives-above ?a) (not (above-by-serve-something ?a)) (not (brownness-2-of-3 ?a)) (not (something-above-by-serve ?b)) (different ?a ?b))
    :effect (and
      (above-by-serve ?a ?b)
      (above-by-serve-something ?a)
      (something-above-by-serve ?b)
      (increase (total-cost) 11)))

  ; skill serve(?a, ?b), 75 interactions; this outcome has probability 0.993
  (:action serve-2
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (above-by-serve ?a ?c) (has-brownness ?a) (serve-a-gives-above ?a) (not (brownness-2-of-3 ?a)) (not (something-above-by-serve ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (above-by-serve ?a ?b)
      (something-above-by-serve ?b)
      (not (above-by-serve ?a ?c))
      (not (something-above-by-serve ?c))
      (increase (total-cost) 11)))

  ; skill serve(?a, ?b), 9 interactions; this outcome has probability 0.947
  (:action serve-3
    :parameters (?a - thing ?b - thing ?c - thing)
    :precondition (and (above-by-serve ?a ?c) (has-brownness ?a) (not (brownness-2-of-3 ?a)) (not (serve-a-gives-above ?a)) (not (something-above-by-serve ?b)) (different ?a ?b) (different ?a ?c) (different ?b ?c))
    :effect (and
      (not (above-by-serve ?a ?c))
      (not (above-by-serve-something ?a))
      (not (something-above-by-serve ?c))
      (increase (total-cost) 15)))

  ; skill toggle(?a), 27 interactions; this outcome has probability 0.982
  (:action toggle-1
    :parameters (?a - thing)
    :precondition (and (has-power ?a) (mains ?a) (power-high ?a))
    :effect (and
      (power-low ?a)
      (not (power-high ?a))
      (increase (total-cost) 12)))

  ; skill toggle(?a), 38 interactions; this outcome has probability 0.987
  (:action toggle-2
    :parameters (?a - thing)
    :precondition (and (has-power ?a) (mains ?a) (power-low ?a))
    :effect (and
      (power-high ?a)
      (not (power-low ?a))
      (increase (total-cost) 11)))

  ; skill wait(), 8 interactions; this outcome has probability 0.824
  (:action wait-1
    :parameters (?a - thing ?b - thing)
    :precondition (and (above-by-serve ?b ?a) (brownness-1-of-3 ?b) (has-power ?a) (not (power-low ?a)) (different ?a ?b))
    :effect (and
      (brownness-3-of-3 ?b)
      (not (brownness-1-of-3 ?b))
      (increase (total-cost) 18)))
)
(define (problem task)
  (:domain learned)
  (:objects
    ; food 0
    food-0 - thing
    ; food 1
    food-1 - thing
    ; food 2
    food-2 - thing
    hob - thing
    ; plate 0
    plate-0 - thing
    ; plate 1
    plate-1 - thing
  )
  (:init
    (brownness-1-of-3 food-0)
    (brownness-1-of-3 food-1)
    (brownness-1-of-3 food-2)
    (has-brownness food-0)
    (has-brownness food-1)
    (has-brownness food-2)
    (has-power hob)
    (mains hob)
    (power-low hob)
    (serve-a-gives-above food-0)
    (serve-a-gives-above food-1)
    (serve-a-gives-above food-2)
    (different food-0 food-1)
    (different food-0 food-2)
    (different food-0 hob)
    (different food-0 plate-0)
    (different food-0 plate-1)
    (different food-1 food-0)
    (different food-1 food-2)
    (different food-1 hob)
    (different food-1 plate-0)
    (different food-1 plate-1)
    (different food-2 food-0)
    (different food-2 food-1)
    (different food-2 hob)
    (different food-2 plate-0)
    (different food-2 plate-1)
    (different hob food-0)
    (different hob food-1)
    (different hob food-2)
    (different hob plate-0)
    (different hob plate-1)
    (different plate-0 food-0)
    (different plate-0 food-1)
    (different plate-0 food-2)
    (different plate-0 hob)
    (different plate-0 plate-1)
    (different plate-1 food-0)
    (different plate-1 food-1)
    (different plate-1 food-2)
    (different plate-1 hob)
    (different plate-1 plate-0)
    (= (total-cost) 0)
  )
  (:goal (and
    (above-by-serve food-2 plate-0)
    (power-high hob)
  ))
  (:metric minimize (total-cost))
)
